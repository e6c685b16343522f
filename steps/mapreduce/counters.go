package mapreduce

import (
	"fmt"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/task"
)

// The framework's counters. None depends on slots, packing or memory.
const (
	counterGroup = "jobflow"

	mapTasks             = "map_tasks"
	reduceTasks          = "reduce_tasks"
	mapInputBytes        = "map_input_bytes"
	mapInputRecords      = "map_input_records"
	mapOutputRecords     = "map_output_records"
	combineInputRecords  = "combine_input_records"
	combineOutputRecords = "combine_output_records"
	reduceInputGroups    = "reduce_input_groups"
	reduceInputRecords   = "reduce_input_records"
	reduceOutputRecords  = "reduce_output_records"
)

// counterRoom is the part of a message that a task's counters may fill.
const counterRoom = 256 << 10

// jobCounters returns what the plan knows, and zeros for what the tasks will count.
func jobCounters(splits, reducers int, bytes int64) flow.Counters {
	group := map[string]int64{
		mapTasks: int64(splits), reduceTasks: int64(reducers), mapInputBytes: bytes,
		mapInputRecords: 0, mapOutputRecords: 0,
	}
	if reducers > 0 {
		for _, name := range [...]string{combineInputRecords, combineOutputRecords, reduceInputGroups, reduceInputRecords, reduceOutputRecords} {
			group[name] = 0
		}
	}
	return flow.Counters{counterGroup: group}
}

func (e *execution) count(name string, amount int64) {
	if amount != 0 {
		e.output.Counters.Add(counterGroup, name, amount)
	}
}

// addCounters adds what a command reported.
func (e *execution) addCounters(reported flow.Counters) error {
	if len(reported) == 0 {
		return nil
	}
	e.output.Counters.Merge(reported)
	return e.checkCounters()
}

func countersFit(counters flow.Counters) bool {
	encoded, err := task.Encode(counters)
	return err == nil && len(encoded) <= counterRoom
}

func (e *execution) checkCounters() error {
	if countersFit(e.output.Counters) {
		return nil
	}
	return &task.Failure{
		Class:   task.Fatal,
		Message: fmt.Sprintf("the counters of one task take more than %d KiB, the limit", counterRoom>>10),
		Hint:    "counters are for a few totals: print figures for each file or key as output",
	}
}
