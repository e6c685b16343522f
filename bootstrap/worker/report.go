package worker

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"time"

	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
)

const (
	// reportInterval is how soon a running attempt is first reported. Quicker ones send only their result.
	// It is also how long an assignment may take before the attempts that still wait are handed back.
	reportInterval = 200 * time.Millisecond
	maxHeartbeat   = 3 * time.Second
	// linger keeps a session, with its head and jobs, for the run's next task.
	linger = 2 * time.Second
)

// outbox holds what a coordinator has yet to be told.
type outbox struct {
	results []task.Result
	claimed []task.Attempt
	// receipts are of the messages to delete once it has been.
	receipts []string
}

func (o *outbox) empty() bool { return len(o.results)+len(o.claimed)+len(o.receipts) == 0 }

func (o *outbox) takeReceipt(d *delivery) {
	if d.receipt != "" {
		o.receipts, d.receipt = append(o.receipts, d.receipt), ""
	}
}

// report sends results as they come and heartbeats in between, until the session can close.
func (s *session) report(working context.Context) {
	ctx := s.w.leaving
	var background sync.WaitGroup
	defer background.Wait()

	// Messages are deleted at ticks, many to a request. One that cannot be comes back, and meets its claim.
	var answered []string
	deleteAnswered := func() {
		if receipts := answered; len(receipts) > 0 {
			background.Go(func() { _ = s.w.tasks.Delete(ctx, receipts...) })
		}
		answered = nil
	}
	defer deleteAnswered()

	ticker := time.NewTicker(reportInterval)
	defer ticker.Stop()
	active, sent := time.Now(), time.Now()
	for {
		ticked := false
		select {
		case <-s.wake:
		case <-ticker.C:
			ticked = true
		}
		report, receipts, news := s.collect()
		if news || len(report.Running) > 0 && time.Since(sent) >= min(s.w.Lease/4, maxHeartbeat) {
			sent = time.Now()
			if s.deliver(ctx, report) {
				answered = append(answered, receipts...)
			}
		}
		if ticked {
			deleteAnswered()
		}
		if news || len(report.Running) > 0 {
			active = time.Now()
		} else if (time.Since(active) > linger || working.Err() != nil) && s.close() {
			return
		}
		if len(report.Running) > 0 && len(s.reading) == 0 {
			background.Go(func() { _ = s.refresh(ctx, headLife) })
		}
	}
}

// collect empties the outbox, and says whether the report holds more than a heartbeat.
func (s *session) collect() (report task.Report, receipts []string, news bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	report = task.Report{Worker: s.w.Executor.Name, Lease: s.w.Lease}
	for _, d := range s.deliveries {
		if !d.started.IsZero() && !d.gathering() {
			s.answer(d)
			for _, a := range d.ended {
				report.Running = append(report.Running, a.live.Progress())
			}
			report.Running = append(report.Running, d.current.live.Progress())
		}
	}
	box := s.outbox
	s.outbox = outbox{}
	report.Results, report.Claimed = box.results, box.claimed
	return report, box.receipts, !box.empty()
}

// deliver sends a report for as long as the coordinator may want it. It reports
// whether the messages that it answers are done with.
func (s *session) deliver(ctx context.Context, report task.Report) bool {
	queue := s.w.Queues.Queue(s.w.Root.ResultQueue(s.run, s.epoch))
	for bodies := encode(report); ; {
		s.mu.Lock()
		over := s.over
		s.mu.Unlock()
		if over {
			s.tidy(ctx, report.Results)
			return true
		}
		err := queue.Send(ctx, bodies...)
		if err == nil {
			return true
		} else if !errors.Is(err, fs.ErrNotExist) {
			s.w.Log.Warn("cannot report to a coordinator", "run", s.run, "error", err)
		}
		// A missing queue is one that is not ready yet, or whose run is over.
		if infra.Sleep(ctx, reportInterval) != nil || s.refresh(ctx, 0) != nil && infra.Sleep(ctx, retryPause) != nil {
			return false
		}
	}
}

// encode cuts a report into messages that a queue can carry.
func encode(report task.Report) [][]byte {
	body, err := task.Encode(report)
	if err == nil && len(body) <= infra.MaxMessage {
		return [][]byte{body}
	}
	first, rest := report, task.Report{Worker: report.Worker, Lease: report.Lease}
	switch results := len(report.Results); {
	case results > 1:
		first.Results, rest.Results = report.Results[:results/2], report.Results[results/2:]
	case len(report.Running) > 0:
		half := len(report.Running) / 2
		first.Running, rest.Running = report.Running[:half], report.Running[half:]
	case len(report.Claimed) > 0:
		half := len(report.Claimed) / 2
		first.Claimed, rest.Claimed = report.Claimed[:half], report.Claimed[half:]
	default:
		first.Results = slices.Clone(report.Results)
		first.Results[0].Output, first.Results[0].Failure = nil, &task.Failure{
			Class:   task.Fatal,
			Message: fmt.Sprintf("the task's result takes %d bytes, past the %d that a message holds", len(body), infra.MaxMessage),
			Hint:    "have it write fewer output files, counters or values",
		}
		return encode(first)
	}
	return append(encode(first), encode(rest)...)
}
