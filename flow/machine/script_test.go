package machine_test

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	diff "github.com/google/go-cmp/cmp"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/machine"
	"github.com/jobflow/jobflow/flow/scheduler"
	"github.com/jobflow/jobflow/flow/task"
)

var update = flag.Bool("update", false, "rewrite the expected output in the scripts")

const workerLease = 2 * time.Second

// TestScripts plays the scripts in testdata. In them "|" starts a line of a flow, "#" a
// comment, and an indent what the machine is expected to do. Any other line is a command:
//
//	start [slots=N] [fleet] [assist]      submit the flow above; [detached] too
//	restart, resume [cancel]              take over from the journal; resume retries failures
//	workers NAME... [slots=N] [runs=N]    say what the fleet offers, and how many runs want it
//	ok ATTEMPT... [value=V] [count=N]     report a success, with a value and a counter; [ms=N] is its time
//	program|fatal|lost|handed-back|declined|nothing ATTEMPT... [on=WORKER] [missing=MAP]
//	beat|claimed ATTEMPT...               report attempts as running, or as another's
//	recalled                              show the claims under which nothing more may start
//	settling ATTEMPT                      say that an attempt only waits for the store
//	wait TIME [ATTEMPT...]                let time pass, while those attempts are reported
//	pause TIME                            let time pass with the coordinator frozen
//	down TIME                             let time pass with no coordinator
//	hold, committed PATH [missing=PART]   stop answering commits at once; answer one
//	add ID [by=ATTEMPT] [wait] -- YAML    add steps
//	cancel
func TestScripts(t *testing.T) {
	for _, file := range scripts(t) {
		t.Run(filepath.Base(file), func(t *testing.T) {
			want, got, _ := playFile(t, file)
			if *update {
				if err := os.WriteFile(file, []byte(got), 0o644); err != nil {
					t.Fatal(err)
				}
			} else if difference := diff.Diff(strings.Split(want, "\n"), strings.Split(got, "\n")); difference != "" {
				t.Errorf("-want +got (-update rewrites the script):\n%s", difference)
			}
		})
	}
}

func scripts(tb testing.TB) []string {
	files, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(files) == 0 {
		tb.Fatalf("no scripts: %v", err)
	}
	return files
}

// playFile returns a script as it is and as it should be, and the rig of each of its runs.
func playFile(tb testing.TB, file string) (before, after string, rigs []*rig) {
	data, err := os.ReadFile(file)
	if err != nil {
		tb.Fatal(err)
	}
	s := &script{tb: tb}
	for line := range strings.Lines(string(data)) {
		if strings.HasPrefix(line, " ") {
			continue
		}
		s.out.WriteString(line)
		if text, isFlow := strings.CutPrefix(line, "| "); isFlow {
			s.flow += text
		} else if line != "\n" && line[0] != '#' {
			s.do(newCommand(line))
		}
	}
	return string(data), s.out.String(), s.rigs
}

type script struct {
	*rig
	tb       testing.TB
	rigs     []*rig
	flow     string
	out      strings.Builder
	attempts map[string]task.Attempt
	// began is when the command began, so that what comes later can say when.
	began time.Time
}

type command struct {
	verb, yaml string
	words      []string
	options    map[string]string
}

func newCommand(line string) command {
	line, yaml, _ := strings.Cut(line, " -- ")
	fields := strings.Fields(line)
	c := command{verb: fields[0], yaml: yaml, options: map[string]string{}}
	for _, field := range fields[1:] {
		if key, value, isOption := strings.Cut(field, "="); isOption {
			c.options[key] = value
		} else {
			c.words, c.options[field] = append(c.words, field), "yes"
		}
	}
	return c
}

func (c command) number(key string, fallback int) int {
	if n, err := strconv.Atoi(c.options[key]); err == nil {
		return n
	}
	return fallback
}

func (s *script) do(c command) {
	if c.verb == "start" {
		s.start(c)
	}
	switch s.began = s.now; c.verb {
	case "start":
		s.settle()
	case "restart", "resume":
		if s.restart(c.verb == "resume"); c.options["cancel"] != "" {
			s.machine.Handle(s.now, machine.Cancel{Reason: "the user said so"})
		}
		s.settle()
	case "workers":
		slots := c.number("slots", len(c.words))
		s.handle(machine.Surveyed{"default": scheduler.Offer{
			Slots: slots, Share: float64(slots), Window: slots, Workers: c.words, Lease: workerLease, Contended: c.number("runs", 1) > 1,
		}})
	case "beat":
		s.beat(c.words)
	case "claimed":
		for _, name := range c.words {
			s.handle(machine.Reported{Report: task.Report{Lease: workerLease, Claimed: []task.Attempt{s.attempt(name)}}})
		}
	case "recalled":
		for _, name := range slices.Sorted(maps.Keys(s.attempts)) {
			if slices.Contains(s.machine.Recalled(), s.attempts[name].ID()) {
				s.say("recall", name)
			}
		}
	case "settling":
		s.handle(machine.Settling{Attempt: s.attempt(c.words[0])})
	case "wait", "pause", "down":
		s.wait(c)
	case "hold":
		s.holdCommits = true
	case "committed":
		s.handle(machine.Committed{Path: c.words[0], Missing: strings.Fields(c.options["missing"])})
	case "add":
		s.add(c)
	case "cancel":
		s.handle(machine.Cancel{Reason: "the user said so"})
	default:
		s.report(c)
	}
}

func (s *script) start(c command) {
	engine := history.Local
	if c.options["fleet"] != "" {
		engine = history.Fleet
	}
	settings := machine.Settings{Slots: c.number("slots", 4), Assist: c.options["assist"] != ""}
	s.rig = newRig(s.tb, parse(s.tb, s.flow), engine, settings, s.show)
	s.run.Submission.Detached = c.options["detached"] != ""
	s.rigs, s.flow, s.attempts = append(s.rigs, s.rig), "", map[string]task.Attempt{}
}

func (s *script) attempt(name string) task.Attempt {
	id, sent := s.attempts[name]
	if !sent {
		s.Fatalf("%s has not been sent:\n%s", name, &s.out)
	}
	return id
}

func (s *script) beat(names []string) {
	report := task.Report{Worker: "w1", Lease: workerLease}
	for _, name := range names {
		report.Running = append(report.Running, task.Progress{Attempt: s.attempt(name)})
	}
	s.handle(machine.Reported{Report: report})
}

func (s *script) wait(c command) {
	span, err := time.ParseDuration(c.words[0])
	if err != nil {
		s.Fatal(err)
	}
	if c.verb == "down" {
		s.now = s.now.Add(span)
		return
	}
	stride := machine.TickInterval
	if c.verb == "pause" {
		stride = span
	}
	for s.now.Sub(s.began) < span {
		s.now = s.now.Add(stride)
		s.beat(c.words[1:])
		s.handle(machine.Tick{})
	}
}

func (s *script) add(c command) {
	added, err := flow.ParseSteps("added", []byte(c.yaml))
	if err != nil {
		s.Fatal(err)
	}
	addition := history.Addition{ID: c.words[0], Steps: added, Wait: c.options["wait"] != ""}
	if by := c.options["by"]; by != "" {
		addition.Driver, addition.Attempt = s.attempt(by).Job, s.attempt(by).ID()
	}
	s.handle(machine.Add{Addition: addition})
}

func (s *script) report(c command) {
	for _, name := range c.words {
		result := task.Result{Attempt: s.attempt(name), Worker: cmp.Or(c.options["on"], "w1")}
		switch class := task.Class(c.verb); class {
		case "ok":
			result.Output, result.Took = outputOf(result.Attempt, c), time.Duration(c.number("ms", 0))*time.Millisecond
		case "nothing":
		case task.Program, task.Fatal, task.Lost, task.HandedBack, task.Declined:
			result.Failure = &task.Failure{Class: class, Message: c.verb}
			if c.options["missing"] != "" {
				result.Failure.Missing = []task.Ref{{Index: c.number("missing", 0)}}
			}
		default:
			s.Fatalf("there is no command %s", c.verb)
		}
		s.handle(machine.Reported{Report: task.Report{Results: []task.Result{result}}})
	}
}

func outputOf(id task.Attempt, c command) *task.Output {
	output := &task.Output{}
	if id.Kind != "c" {
		output.Parts = []task.Part{{Name: fmt.Sprint(id.Kind, id.Index)}}
	}
	if value := c.options["value"]; value != "" {
		output.Values = map[string]string{"v": value}
	}
	if c.options["count"] != "" {
		output.Counters.Add("g", "n", int64(c.number("count", 0)))
	}
	return output
}

func (s *script) say(words ...string) {
	if late := s.now.Sub(s.began); late > 0 {
		words = append([]string{"+" + late.String()}, words...)
	}
	fmt.Fprintln(&s.out, " ", strings.Join(strings.Fields(strings.Join(words, " ")), " "))
}

func (s *script) show(effects machine.Effects) {
	for _, record := range effects.Records {
		s.showRecord(record)
	}
	for _, p := range effects.Prepare {
		if len(p.Step.Input) > 0 && p.Step.Input[0].Path != "in" {
			s.say(p.Path, "reads", fmt.Sprint(pathsOf(p.Step.Input)))
		}
	}
	for _, id := range effects.Stop {
		s.say("stop", nameOf(id))
	}
	for _, d := range effects.Send {
		s.attempts[nameOf(d.Attempt)] = d.Attempt
		convoy := ""
		if d.Lead != d.Attempt {
			convoy = "behind " + nameOf(d.Lead)
		}
		s.say(map[bool]string{true: "run", false: "send"}[d.Lane == machine.Here], nameOf(d.Attempt), convoy)
	}
	for _, commit := range effects.Commit {
		if !commit.Scratch {
			s.say("commit", commit.From, "to", commit.Output, string(commit.IfExists))
		}
	}
	for _, folder := range effects.Free {
		s.say("free", folder)
	}
}

func pathsOf(inputs []flow.Input) (paths []string) {
	for _, input := range inputs {
		paths = append(paths, input.Path)
	}
	return paths
}

func (s *script) showRecord(record history.Record) {
	switch {
	case record.Dropped != nil:
		s.say(record.Path, "drops", fmt.Sprint(record.Dropped))
	case record.Added != nil && record.Added.Repeat:
		s.say("added already")
	case record.Added != nil:
		s.say(cmp.Or(record.Added.Refused, "added"))
	case record.Ended != nil:
		s.say("the run", string(record.Ended.State), describe(record.Ended.Error))
	case record.Finished != nil:
		outcome, details := record.Finished, ""
		if len(outcome.Values) > 0 {
			values, _ := json.Marshal(outcome.Values)
			details = string(values)
		}
		if len(outcome.Counters) > 0 {
			details += fmt.Sprint(" count=", outcome.Counters["g"]["n"])
		}
		if outcome.Reason != "" {
			details += " (" + outcome.Reason + ")"
		}
		s.say(record.Path, string(outcome.State), details, describe(outcome.Error))
	}
}

func describe(failure *task.Failure) string {
	if failure == nil {
		return ""
	}
	return "(" + failure.Step + ": " + failure.Message + ")"
}
