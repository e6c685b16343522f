package machine_test

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/machine"
	"github.com/jobflow/jobflow/flow/task"
)

// growth runs a flow at a tenth of a size and at that size. The time per unit should be the same.
func growth(b *testing.B, largest int, build func(size int) *flow.Flow, drive func(r *rig, size int)) {
	for _, size := range []int{largest / 10, largest} {
		b.Run(strconv.Itoa(size), func(b *testing.B) {
			f := build(size)
			for b.Loop() {
				var sent []task.Attempt
				r := newRig(b, f, history.Local, machine.Settings{Slots: 8}, func(effects machine.Effects) {
					for _, d := range effects.Send {
						sent = append(sent, d.Attempt)
					}
				})
				r.settle()
				for drive(r, size); len(sent) > 0; sent = sent[1:] {
					r.succeed(sent[0])
				}
				if r.run.State != flow.Succeeded {
					b.Fatalf("the run is %s: %v", r.run.State, r.run.Error)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*size), "ns/unit")
		})
	}
}

func written(b *testing.B, format string) func(int) *flow.Flow {
	return func(size int) *flow.Flow { return parse(b, fmt.Sprintf(format, size)) }
}

func commandStep(i int, needs []string) flow.Step {
	return flow.Step{Name: "s" + strconv.Itoa(i), Needs: needs, Run: flow.Command{Shell: "x"}}
}

func commands(needs []string) func(int) *flow.Flow {
	return func(size int) *flow.Flow {
		f := &flow.Flow{Name: "steps"}
		for i := range size {
			f.Steps = append(f.Steps, commandStep(i, needs))
		}
		return f
	}
}

func leaveAlone(*rig, int) {}

func BenchmarkItems(b *testing.B) {
	growth(b, 100_000, written(b, "steps: [{name: a, each: {range: %d}, run: x}]"), leaveAlone)
}

func BenchmarkTasks(b *testing.B) {
	growth(b, 100_000, written(b, "steps: [{name: a, input: in, mapper: tasks %d 10}]"), leaveAlone)
}

func BenchmarkRounds(b *testing.B) {
	growth(b, 10_000, written(b, "steps: [{name: a, input: in, mapper: tasks 1, loop: {until: loop.index == %[1]d, max: %[1]d}}]"), leaveAlone)
}

func BenchmarkChainedSteps(b *testing.B) { growth(b, 10_000, commands(nil), leaveAlone) }

func BenchmarkParallelSteps(b *testing.B) { growth(b, 10_000, commands([]string{}), leaveAlone) }

func BenchmarkAddedSteps(b *testing.B) {
	growth(b, 5_000, func(int) *flow.Flow { return commands(nil)(1) }, func(r *rig, size int) {
		for i := range size {
			step := commandStep(i+1, []string{"s" + strconv.Itoa(i)})
			r.handle(machine.Add{Addition: history.Addition{ID: step.Name, Steps: []flow.Step{step}}})
		}
	})
}
