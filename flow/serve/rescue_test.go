package serve_test

import (
	"os"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/journal"
)

func TestRescueTakesOnlyWhatCanRunHere(t *testing.T) {
	inWorld(t, hourly, func(w *world) {
		here, _ := os.Hostname()
		for id, change := range map[string]func(*history.Submission, *journal.Head){
			"yes-served":     func(*history.Submission, *journal.Head) {},
			"yes-began-here": func(s *history.Submission, h *journal.Head) { s.Flow.Name, h.Host = "unserved", here },
			"unserved":       func(s *history.Submission, _ *journal.Head) { s.Flow.Name = "unserved" },
			"namesake":       func(s *history.Submission, _ *journal.Head) { s.Flow.Dir = "/" },
			"folder-gone":    func(s *history.Submission, h *journal.Head) { s.Flow.Dir, h.Host = w.dir+"/gone", here },
			"secret":         func(s *history.Submission, _ *journal.Head) { s.Flow.Secrets = []string{"NOT_SET_HERE"} },
			"detached":       func(s *history.Submission, _ *journal.Head) { s.Detached = true },
			"other-user":     func(s *history.Submission, _ *journal.Head) { s.User = "grace" },
			"alive":          func(_ *history.Submission, h *journal.Head) { h.Lease = journal.DefaultLease },
		} {
			submission := history.Submission{Flow: &flow.Flow{Name: "flow", Dir: w.dir, Steps: []flow.Step{{Name: "a", Run: flow.Command{Shell: "x"}}}}, User: "ada", Engine: history.Local}
			head := journal.Head{Head: history.Head{ID: id, State: flow.Running, Host: "elsewhere"}}
			change(&submission, &head)
			head.Name, head.User = submission.Flow.Name, submission.User
			w.check(journal.Open(w.store, root, id).Append(w.Context(), history.Record{Submitted: &submission}))
			w.check(head.Write(w.Context(), w.store, root))
		}
		s := w.server()
		w.check(s.Rescue(w.Context()))
		synctest.Wait()
		if slices.Sort(w.adopted); !slices.Equal(w.adopted, []string{"yes-began-here", "yes-served"}) || s.Status().Adopted != 2 {
			t.Errorf("adopted %q", w.adopted)
		}
	})
}
