package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/task"
)

const (
	redrawInterval = 100 * time.Millisecond
	// plainInterval spaces progress lines where they cannot be redrawn.
	plainInterval = 5 * time.Second
	// shownRetries is how many failed attempts of one step get a line.
	shownRetries = 5
	barWidth     = 20
)

// Display shows a run as it goes: live on a terminal, else as plain lines. It is a
// coordinator's observer.
type Display struct {
	screen *Screen
	run    *history.Run
	// running holds the started steps that are not inside a round or item.
	running []*history.Step
	// status holds the last status line of each of those, and done the progress of their attempts.
	status  map[string]string
	done    map[string]map[task.Attempt]float64
	retries map[string]int
	drawn   time.Time
}

// NewDisplay returns a display on a screen.
func NewDisplay(screen *Screen) *Display {
	return &Display{
		screen: screen, drawn: time.Now(),
		status: map[string]string{}, done: map[string]map[task.Attempt]float64{}, retries: map[string]int{},
	}
}

// shownAs returns the path of the step under which a round or item, or anything in one, is shown.
func shownAs(path string) string {
	if cut := strings.IndexAny(path, "#["); cut >= 0 {
		return path[:cut]
	}
	return path
}

// Say prints a line.
func (d *Display) Say(text string) { d.screen.Println(text) }

// Recorded follows one record.
func (d *Display) Recorded(run *history.Run, record history.Record) {
	if d.run == nil {
		d.run = run
		d.Say(fmt.Sprintf("%s: run %s, on the %s engine", Line(run.Name), run.ID, run.Submission.Engine))
	}
	step, shown := run.Step(record.Path), shownAs(record.Path)
	switch {
	case record.Ended != nil:
		d.running = nil
		d.screen.Show(nil)
	case record.Added != nil && record.Added.Refused == "" && !record.Added.Repeat:
		d.Say(Count(len(record.Added.Steps), "step") + " added")
	case record.Result != nil:
		delete(d.done[record.Path], record.Result.Attempt)
		d.noteFailure(shown, record)
	case shown != record.Path:
	case record.Started != nil && !slices.Contains(d.running, step):
		if d.running = append(d.running, step); !d.screen.Live {
			d.Say(step.Path + ": started")
		}
	case record.Finished != nil:
		d.running = slices.DeleteFunc(d.running, func(other *history.Step) bool { return other == step })
		delete(d.done, step.Path)
		d.drawn = time.Time{}
		d.Say(ending(step))
		if !d.screen.Live {
			d.drawn = time.Now()
		}
	}
	d.Tick()
}

func ending(step *history.Step) string {
	switch {
	case step.Reason != "":
		return fmt.Sprintf("%s: %s: %s", step.Path, step.State, step.Reason)
	case step.Started.IsZero():
		return fmt.Sprintf("%s: %s", step.Path, step.State)
	}
	return fmt.Sprintf("%s: %s after %s", step.Path, step.State, Elapsed(step.Started, step.Ended))
}

// noteFailure mentions an attempt that will be tried again. The last one gets the full report.
func (d *Display) noteFailure(shown string, record history.Record) {
	failure := record.Result.Failure
	if failure == nil || failure.Class == task.HandedBack || d.run.Step(record.Path).State != flow.Running {
		return
	}
	if d.retries[shown]++; d.retries[shown] <= shownRetries {
		d.Say(fmt.Sprintf("%s: %s failed: %s", record.Path, record.Result.Attempt.ID(), Line(failure.Message)))
	}
}

// Progressed follows a running attempt.
func (d *Display) Progressed(path string, progress task.Progress) {
	shown := shownAs(path)
	d.status[shown] = cmp.Or(progress.Status, d.status[shown])
	if shown == path {
		if d.done[path] == nil {
			d.done[path] = map[task.Attempt]float64{}
		}
		d.done[path][progress.Attempt] = progress.Done
	}
}

// Tick shows the progress, if it is time to.
func (d *Display) Tick() {
	interval := plainInterval
	if d.screen.Live {
		interval = redrawInterval
	}
	if time.Since(d.drawn) < interval {
		return
	}
	d.drawn = time.Now()
	var lines []string
	for _, step := range d.running {
		text := strings.TrimSpace(Progress(step) + "  " + Line(d.status[step.Path]))
		if d.screen.Live {
			elapsed := time.Since(step.Started).Truncate(time.Second)
			lines = append(lines, fmt.Sprintf("%-16s %s %6s  %s", step.Path, d.bar(step), elapsed, text))
		} else if text != "" {
			d.Say(step.Path + ": " + text)
		}
	}
	d.screen.Show(lines)
}

// bar shows the stage or the items, or else only that something is going on.
func (d *Display) bar(step *history.Step) string {
	var fraction float64
	switch job := step.Job; {
	case step.Items > 0:
		fraction = float64(Finished(step)) / float64(step.Items)
	case job != nil && job.Outline.Splits > 0 && job.Stage() < len(job.Done):
		stage := job.Stage()
		done := float64(job.Done[stage])
		for attempt, part := range d.done[step.Path] {
			if attempt.Stage == stage {
				done += part
			}
		}
		fraction = done / float64(job.Outline.Stages[stage].Tasks)
	default:
		at := int(time.Since(step.Started)/(2*redrawInterval)) % barWidth
		return strings.Repeat("░", at) + "█" + strings.Repeat("░", barWidth-1-at)
	}
	filled := min(max(int(fraction*barWidth), 0), barWidth)
	return strings.Repeat("█", filled) + strings.Repeat("░", barWidth-filled)
}
