package stack

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/jobflow/jobflow/flow/journal"
	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
)

const (
	// A fleet does not grow while failureLimit of its machines have failed within failureWindow.
	failureLimit  = 3
	failureWindow = time.Hour
	// recallWatch outlasts the lease for which a departed worker's last poll may have hidden a handover.
	recallWatch = 2*journal.DefaultLease + 5*time.Second
	// leavingHold is how long the group lets a leaving machine live.
	leavingHold = recallWatch + time.Minute
)

// record says under the root which group serves a fleet.
type record struct {
	Group  string `json:"group"`
	Region string `json:"region"`
	// Slots is per machine.
	Slots      int  `json:"slots"`
	MaxWorkers int  `json:"max_workers"`
	EMR        *EMR `json:"emr,omitempty"`
}

func recordPath(root layout.Root, fleet string) string { return infra.Join(root.Stack(fleet), "group") }

// failuresPath is the folder in which machines report, as text, why they gave up.
func failuresPath(root layout.Root, fleet string) string {
	return infra.Join(root.Stack(fleet), fmt.Sprintf("failures-v%d", task.Format))
}

// Scaler grows fleets. Machines shrink them, by leaving.
type Scaler struct {
	groups groups
	store  infra.Store
}

// NewScaler makes no request.
func NewScaler(cfg aws.Config, store infra.Store) *Scaler {
	return &Scaler{newGroups(cfg), store}
}

// find returns a nil group if no stack serves the fleet.
func (s *Scaler) find(ctx context.Context, root layout.Root, fleet string) (record, *group, error) {
	r, _, err := task.Read[record](ctx, s.store, recordPath(root, fleet))
	if errors.Is(err, fs.ErrNotExist) {
		return r, nil, nil
	} else if err != nil {
		return r, nil, err
	}
	g, err := s.groups.describe(ctx, r.Region, r.Group)
	if err == nil && (g == nil || r.Slots < 1) {
		err = fmt.Errorf("its Auto Scaling group %s is gone: run `jobflow infra down`, then `jobflow infra up`", r.Group)
	}
	return r, g, err
}

// Grow raises a fleet's capacity to hold that many slots, within its maximum. It reports
// whether a group is at work on it: without a stack it is false, at the cost of one read.
func (s *Scaler) Grow(ctx context.Context, root layout.Root, fleet string, slots int) (growing bool, err error) {
	r, g, err := s.find(ctx, root, fleet)
	if err != nil || g == nil {
		return false, err
	}
	wanted := min((slots+r.Slots-1)/r.Slots, r.MaxWorkers, g.max)
	if wanted <= g.desired {
		return true, g.launchFailure(ctx)
	}
	failures, err := recentFailures(ctx, s.store, root, fleet)
	if err != nil {
		return false, err
	} else if len(failures) >= failureLimit {
		return false, fmt.Errorf("%d of its machines failed within an hour, so no more start until that passes or `jobflow infra up` is run; the last was %s",
			len(failures), readFailure(ctx, s.store, failures[len(failures)-1]))
	}
	err = g.setDesired(ctx, wanted)
	return err == nil, err
}

// Recall is the last act of a machine that has lowered the capacity. A detached run that
// was submitted just before saw no need to grow the fleet, and now has nobody to do it.
func (s *Scaler) Recall(ctx context.Context, root layout.Root, fleet string, queues infra.Queues) (recalled bool, err error) {
	// A machine that remains will take the run, or come here in its turn.
	if _, g, err := s.find(ctx, root, fleet); err != nil || g == nil || g.desired > 0 {
		return false, err
	}
	if waiting, err := s.awaitHandover(ctx, root, queues.Queue(root.DetachedQueue(fleet))); err != nil || !waiting {
		return false, err
	}
	return s.Grow(ctx, root, fleet, 1)
}

// awaitHandover reports whether a run waits for a coordinator. Other messages are no reason to pay for a machine.
func (s *Scaler) awaitHandover(ctx context.Context, root layout.Root, queue infra.Queue) (bool, error) {
	const batch, wait, hidden = 10, 5 * time.Second, 2 * time.Second
	for start := time.Now(); time.Since(start) < recallWatch; {
		messages, err := queue.Receive(ctx, batch, wait, hidden)
		if err != nil {
			return false, err
		}
		for _, message := range messages {
			if handover, err := task.Decode[task.Handover](message.Body); err == nil {
				if head, err := journal.ReadHead(ctx, s.store, root, handover.Run); err == nil && head.Abandoned {
					return true, nil
				}
			}
		}
	}
	return false, nil
}

// EMR returns what `up --emr` made for a fleet's stack, or nil.
func (s *Scaler) EMR(ctx context.Context, root layout.Root, fleet string) (*EMR, error) {
	r, _, err := task.Read[record](ctx, s.store, recordPath(root, fleet))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return r.EMR, err
}

// recentFailures returns the reports of the last failureWindow, oldest first.
func recentFailures(ctx context.Context, store infra.Reader, root layout.Root, fleet string) ([]infra.Object, error) {
	reports, err := infra.Gather(store.List(ctx, failuresPath(root, fleet), infra.Listing{}))
	reports = slices.DeleteFunc(reports, func(o infra.Object) bool { return store.Now().Sub(o.Modified) > failureWindow })
	slices.SortStableFunc(reports, func(a, b infra.Object) int { return a.Modified.Compare(b.Modified) })
	return reports, err
}

// readFailure returns a report on one line: the machine, its reason and the end of its log.
func readFailure(ctx context.Context, store infra.Reader, report infra.Object) string {
	text, _, err := infra.ReadAll(ctx, store, report.Path)
	if err != nil {
		text = []byte(err.Error())
	}
	lines := strings.FieldsFunc(string(text), unicode.IsControl)
	if len(lines) > 3 {
		lines = slices.Delete(lines, 1, len(lines)-2)
	}
	return fmt.Sprintf("%s: %.600s (see %s)", path.Base(report.Path), strings.Join(lines, ": "), report.Path)
}
