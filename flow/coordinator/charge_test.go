package coordinator

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/journal"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/infra/memory"
)

// interruptedStore calls interrupt before one of its writes.
type interruptedStore struct {
	infra.Store
	writesBefore int
	interrupt    func()
}

func (s *interruptedStore) Put(ctx context.Context, path string, body []byte, w infra.Write) (infra.Object, error) {
	if s.writesBefore--; s.writesBefore == -1 {
		s.interrupt()
	}
	return s.Store.Put(ctx, path, body, w)
}

func TestARunIsNotRevivedOnceASuccessorHasSettledIt(t *testing.T) {
	// A resume writes the head, the head again, and the journal.
	for writesBefore := range 3 {
		ctx, office := t.Context(), Office{Root: "s3://b/root", Store: memory.NewStore(), Lease: time.Minute}
		first, err := office.Submit(ctx, "run", history.Submission{Flow: &flow.Flow{Steps: []flow.Step{{Name: "only"}}}})
		if err == nil {
			err = errors.Join(first.head.Write(ctx, office.Store, office.Root), first.record(ctx, history.Record{Ended: &history.Ending{State: flow.Failed}}))
		}
		if err != nil {
			t.Fatal(err)
		}
		takeOver := func(o Office, revision Revision) (*Charge, error) {
			head, err := journal.ReadHead(ctx, o.Store, o.Root, "run")
			if err != nil {
				t.Fatal(err)
			}
			return o.TakeOver(ctx, head, revision)
		}
		resumer := office
		resumer.Store = &interruptedStore{office.Store, writesBefore, func() {
			if successor, err := takeOver(office, Revision{}); err != nil || successor.Run.State != flow.Failed {
				t.Errorf("the successor got %+v, %v", successor, err)
			}
		}}
		_, err = takeOver(resumer, Revision{Retry: true})
		run, _, loadErr := journal.Load(ctx, office.Store, office.Root, "run")
		if !errors.Is(err, journal.ErrFenced) || loadErr != nil || run.State != flow.Failed {
			t.Errorf("overtaken after %d writes, a resume got %v and left the run %s (%v)", writesBefore, err, run.State, loadErr)
		}
		if resumed, err := takeOver(office, Revision{Retry: true}); err != nil || resumed.Run.State != flow.Running {
			t.Errorf("the next resume got %+v, %v", resumed, err)
		}
	}
}
