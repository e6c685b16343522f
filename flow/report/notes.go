package report

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/history"
)

const (
	// A task is worth a note once it has taken this long.
	slowTask = 2 * time.Second
	// skewFactor is how many times the median a reducer must read to count as skewed.
	skewFactor = 3
)

// Notes points out what made a run's jobs slow, once for each step as written.
func Notes(run *history.Run) []string {
	var notes []string
	noted := map[string]bool{}
	for step := range run.All() {
		if step.Job == nil || step.Job.Outline.Splits == 0 || noted[history.Definition(step.Path)] {
			continue
		}
		for _, note := range slices.Concat(step.Job.Outline.Notes, reducerNotes(step)) {
			notes, noted[history.Definition(step.Path)] = append(notes, step.Path+": "+note), true
		}
	}
	return notes
}

func reducerNotes(step *history.Step) []string {
	var reducers []*history.Attempt
	for _, attempt := range step.Job.Attempts {
		if attempt.State == flow.Succeeded && step.Job.Outline.Stages[attempt.ID.Stage].Name == "reduce" {
			reducers = append(reducers, attempt)
		}
	}
	if step.State != flow.Succeeded || len(reducers) == 0 {
		return nil
	}
	slices.SortFunc(reducers, func(a, b *history.Attempt) int { return cmp.Compare(a.Read, b.Read) })
	largest, median, whole := reducers[len(reducers)-1], reducers[(len(reducers)-1)/2], step.Ended.Sub(step.Started)
	switch {
	case largest.Took < slowTask:
	case len(reducers) == 1 && largest.Took > whole/2:
		return []string{fmt.Sprintf("its one reducer took %s of %s; more `reducers`, or a combiner, would share that work", Duration(largest.Took), Duration(whole))}
	case len(reducers) > 1 && largest.Read > skewFactor*median.Read:
		return []string{fmt.Sprintf("skew: reducer %d read %s and the median one %s; a few keys hold most of the records, which a combiner or a finer key would spread",
			largest.ID.Index, humanize.Bytes(uint64(largest.Read)), humanize.Bytes(uint64(median.Read)))}
	}
	return nil
}
