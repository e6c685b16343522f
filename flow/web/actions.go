package web

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/jobflow/jobflow/flow/journal"
	"github.com/jobflow/jobflow/flow/serve"
)

const (
	// cancelTime is how long an answer waits for a cancelled run to end.
	cancelTime = time.Minute
	maxBody    = 1 << 20
)

// acted names the run that a request has started or changed.
type acted struct {
	ID string `json:"id"`
}

func (s *site) cancel(r *http.Request) (acted, error) {
	return s.act(r, func(head journal.Head) error {
		// Closing the page must not leave the cancellation half done.
		ctx, stop := context.WithTimeout(context.WithoutCancel(r.Context()), cancelTime)
		defer stop()
		_, err := s.Runs.Cancel(ctx, head.ID)
		if ctx.Err() != nil && err != nil {
			return errors.New("the run has been asked to stop, and has not yet")
		}
		return err
	})
}

func (s *site) resume(r *http.Request) (acted, error) {
	return s.act(r, func(head journal.Head) error { return s.Server.Resume(r.Context(), head) })
}

func (s *site) act(r *http.Request, do func(journal.Head) error) (acted, error) {
	id, err := s.runID(r)
	if err != nil {
		return acted{}, err
	}
	head, err := journal.ReadHead(r.Context(), s.Store, s.Root, id)
	if err != nil {
		return acted{}, err
	}
	return s.conclude(id, do(head))
}

func (s *site) conclude(id string, err error) (acted, error) {
	if err != nil {
		return acted{}, statusError{http.StatusConflict, err}
	}
	s.Catalog.Touch(id)
	return acted{ID: id}, nil
}

func (s *site) runNow(r *http.Request) (acted, error) {
	name := r.PathValue("flow")
	if !slices.ContainsFunc(s.Server.Status().Flows, func(f serve.FlowStatus) bool { return f.Name == name }) {
		return acted{}, refuse(http.StatusNotFound, fmt.Sprintf("this server has no flow %q", name))
	}
	var request struct {
		Steps  []string          `json:"steps"`
		Params map[string]string `json:"params"`
	}
	decoder := json.NewDecoder(http.MaxBytesReader(nil, r.Body, maxBody))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&request); err != nil && !errors.Is(err, io.EOF) {
		return acted{}, refuse(http.StatusBadRequest, fmt.Sprintf(`%v: send nothing, or up to 1 MiB such as {"params": {"day": "2027-01-31"}, "steps": ["load"]}`, err))
	}
	return s.conclude(s.Server.RunNow(name, request.Steps, request.Params))
}
