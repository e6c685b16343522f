package machine_test

import (
	"slices"
	"testing"

	"github.com/jobflow/jobflow/flow/history"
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
				f.Add(data, []byte{byte(length), 2}, length%2 == 0)
			}
		}
	}
	f.Fuzz(func(t *testing.T, data, edits []byte, retry bool) {
		records, _ := task.Decode[[]history.Record](data)
		run, _ := replay(shuffled(records, edits))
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
	})
}

// shuffled makes the damage that changing bytes rarely does: each pair of edits drops,
// repeats or readdresses a well-formed record.
func shuffled(records []history.Record, edits []byte) []history.Record {
	for ; len(edits) >= 2 && len(records) > 0; edits = edits[2:] {
		at, other := int(edits[0])%len(records), int(edits[1]/3)%len(records)
		switch edits[1] % 3 {
		case 0:
			records = slices.Delete(records, at, at+1)
		case 1:
			records = slices.Insert(records, at, records[other])
		case 2:
			records[at].Path = records[other].Path
		}
	}
	return records
}
