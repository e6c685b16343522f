package machine_test

import (
	"testing"

	"github.com/jobflow/jobflow/flow/machine"
	"github.com/jobflow/jobflow/flow/task"
)

// FuzzJournal takes up a run from whatever part of a journal can be read, and lets it go on for a while.
func FuzzJournal(f *testing.F) {
	for _, file := range scripts(f) {
		_, _, rigs := playFile(f, file)
		for _, r := range rigs {
			for _, length := range []int{len(r.journal) / 2, len(r.journal) - 1} {
				data, err := task.Encode(r.journal[:length])
				if err != nil {
					f.Fatal(err)
				}
				f.Add(data, length%2 == 0)
			}
		}
	}
	f.Fuzz(func(t *testing.T, data []byte, retry bool) {
		run, _ := replay(data)
		if run.Submission.Flow == nil {
			return
		}
		r := &rig{TB: t, run: run, settings: machine.Settings{Slots: 2}}
		r.begin(retry)
		for range 20 {
			effects := r.machine.Effects()
			for _, event := range r.answer(effects) {
				r.machine.Handle(r.now, event)
			}
			for _, d := range effects.Send {
				r.machine.Handle(r.now, machine.Reported{Report: task.Report{Results: []task.Result{{Attempt: d.Attempt, Output: &task.Output{}}}}})
			}
		}
		run.Head()
	})
}
