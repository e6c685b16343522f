package simulation

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/jobflow/jobflow/flow"
)

// scenario is all that a seed decides before the clock starts.
type scenario struct {
	seed uint64
	// specs holds every step of every flow, by the number in its SPEC variable.
	specs []*spec
	plays []play
	// scheduled, if set, is a flow that servers run every minute.
	scheduled *play
	// workers holds the slots of each worker.
	workers []int
	// storm is how long faults go on. The rest are the likelihoods of faults within it.
	storm                                       time.Duration
	duplicates, delays, drops                   float64
	slowness, slowJournal, lostReplies, outages float64
	flakiness, stragglers                       float64
	brokenWorker                                bool
	incidents                                   []incident
}

// play is one run.
type play struct {
	id               string
	steps            []*spec
	detached, assist bool
	scheduler        flow.Scheduler
	// rival says that another run writes the same output.
	rival bool
	after time.Duration
}

// spec is a step as the generator, the fake programs and the reference all understand it.
type spec struct {
	number int
	name   string
	// follows holds the steps whose outputs it reads.
	follows []*spec
	members []*spec
	// stages holds the tasks of each stage. A command has one of one.
	stages           []int
	command, onFleet bool
	// blind marks a command that reads no input.
	blind bool
	// brief marks one that nearly always ends within a few milliseconds.
	brief bool
	// argument's value goes into the step's env, and gate's decides its `if`.
	argument, gate *spec
	// handler is a whole `if` that calls failed() or always().
	handler            string
	items, concurrency int
	skipsSecondItem    bool
	// rounds is the loop's max, and until the round in which its condition holds, if it has one.
	rounds, until int
	output        string
	ifExists      flow.IfExists
	// doomed fails always, or where doomedAt is the number of its item or round.
	doomed    bool
	doomedAt  int
	onFailure flow.OnFailure
	pool      string
	// adds is what a driver adds to its run.
	adds  []*spec
	waits bool
}

func (s *spec) last() *spec { return s.members[len(s.members)-1] }

// single reports whether the step's output is one folder.
func (s *spec) single() bool { return s.items == 0 && (s.members == nil || s.last().single()) }

// valued reports whether the step, if it gives an output, gives one value too.
func (s *spec) valued() bool {
	return s.items == 0 && s.ifExists != flow.IfExistsSkip && (s.members == nil || s.last().valued())
}

func (s *spec) loops() bool { return s.rounds > 0 || slices.ContainsFunc(s.members, (*spec).loops) }

type generator struct {
	*scenario
	dice
	// doom is the likelihood that a step fails for good.
	doom float64
}

func newScenario(seed uint64) *scenario {
	g := &generator{scenario: &scenario{seed: seed}, dice: dice(seed * 0x2545f4914f6cdd1d)}
	d := &g.dice
	g.doom = oneOf(d, 0, 0, 0.2)
	main := play{id: "main", steps: g.list(1+d.below(4), 0, false), detached: d.chance(0.3), assist: d.chance(0.2), scheduler: oneOf(d, flow.FIFO, flow.Fair)}
	if d.chance(0.3) {
		handler := g.newSpec()
		handler.follows, handler.handler = slices.Clone(main.steps), oneOf(d, "failed()", "always()")
		handler.stages, handler.command, handler.blind = []int{1}, true, true
		main.steps = append(main.steps, handler)
	}
	g.plays = []play{main}
	if d.chance(0.2) {
		g.race()
	}
	for range 1 + d.below(3) {
		g.workers = append(g.workers, 1+d.below(3))
	}
	g.storm = d.between(time.Second, 4*time.Second)
	if d.chance(0.1) {
		g.schedule()
	}
	g.duplicates, g.delays, g.drops = oneOf(d, 0, 0.3), oneOf(d, 0, 0.1), oneOf(d, 0, 0, 0.05)
	g.slowness, g.lostReplies, g.outages = oneOf(d, 0, 0, 0.01), oneOf(d, 0, 0.05), oneOf(d, 0, 0, 0, 0.005)
	g.flakiness, g.stragglers, g.brokenWorker = oneOf(d, 0, 0.1), oneOf(d, 0, 0, 0.05), d.chance(0.05)
	g.slowJournal = oneOf(d, 0, 0, 0, 0.15)
	for range d.below(5) {
		g.incidents = append(g.incidents, incident{at: d.between(0, d.between(time.Second/2, g.storm)), strike: oneOf(d, mishaps...)})
	}
	if d.chance(0.3) {
		// A long storm also reaches the coordinators that take over.
		g.storm += 8 * time.Second
		for range 1 + d.below(4) {
			g.incidents = append(g.incidents, incident{at: d.between(0, g.storm), strike: oneOf(d, mishaps...)})
		}
	}
	if d.chance(0.1) {
		g.sweep()
	}
	return g.scenario
}

// sweep adds a step with enough short items for them to share crates and messages.
func (g *generator) sweep() {
	s := g.newSpec()
	s.stages, s.command, s.onFleet, s.brief = []int{1}, true, true, true
	s.items, s.pool = 60+g.below(100), oneOf(&g.dice, "", "wide", "narrow")
	g.plays[0].steps = append([]*spec{s}, g.plays[0].steps...)
}

// race adds two runs that write one output at about the same time.
func (g *generator) race() {
	ifExists := oneOf(&g.dice, flow.IfExistsFail, flow.IfExistsOverwrite)
	for _, id := range []string{"left", "right"} {
		s := g.newSpec()
		s.stages, s.output, s.ifExists = []int{1 + g.below(3)}, outputs+"/contested", ifExists
		g.plays = append(g.plays, play{id: id, steps: []*spec{s}, rival: true, after: g.between(0, 200*time.Millisecond)})
	}
}

// schedule adds a scheduled flow, and mishaps for its servers around the first tick.
func (g *generator) schedule() {
	g.scheduled = &play{id: "scheduled", steps: g.list(1, 1, true)}
	for range g.below(4) {
		at := firstTick + g.between(-50*time.Millisecond, oneOf(&g.dice, 100*time.Millisecond, time.Second))
		g.incidents = append(g.incidents, incident{at: at, strike: oneOf(&g.dice, serverMishaps...)})
	}
}

func (g *generator) newSpec() *spec {
	s := &spec{number: len(g.specs), name: "s" + strconv.Itoa(len(g.specs))}
	g.specs = append(g.specs, s)
	return s
}

// list makes the steps of a flow or group. repeated says that a step around them has items or rounds.
func (g *generator) list(length, depth int, repeated bool) (steps []*spec) {
	for i := range length {
		s := g.newSpec()
		if i > 0 && g.chance(0.6) {
			s.follows = []*spec{steps[i-1]}
		} else {
			s.follows = slices.DeleteFunc(slices.Clone(steps), func(*spec) bool { return g.chance(0.6) })
		}
		if valued := slices.DeleteFunc(slices.Clone(steps), func(s *spec) bool { return !s.valued() }); len(valued) > 0 {
			if source := oneOf(&g.dice, valued...); g.chance(0.2) {
				s.gate = source
			} else if g.chance(0.25) {
				s.argument = source
			}
		}
		g.body(s, depth, repeated)
		steps = append(steps, s)
	}
	return steps
}

func (g *generator) body(s *spec, depth int, repeated bool) {
	d := &g.dice
	if d.chance(0.2 / float64(1+depth)) {
		s.items, s.concurrency = 1+d.below(3), d.below(3)
		s.skipsSecondItem = s.gate == nil && d.chance(0.3)
	}
	loops := d.chance(0.2 / float64(1+depth))
	if depth < 2 && d.chance(0.2/float64(1+depth)) {
		s.members, s.argument = g.list(1+d.below(3), depth+1, repeated || loops || s.items > 0), nil
	} else {
		g.leaf(s)
		s.blind = s.command && len(s.follows) > 0 && !loops && s.items == 0 && d.chance(0.5)
	}
	if single := s.members == nil || s.last().single(); single {
		if loops {
			g.loop(s)
		}
		if !repeated && d.chance(0.5) {
			s.output, s.ifExists = outputs+"/"+s.name, oneOf(d, flow.IfExistsFail, flow.IfExistsOverwrite)
			if s.members == nil && s.rounds == 0 && s.items == 0 && d.chance(0.1) {
				s.ifExists = flow.IfExistsSkip
			}
		}
	}
	s.onFailure = oneOf(d, flow.OnFailureCancel, flow.OnFailureTerminate, flow.OnFailureContinue, flow.OnFailureContinue)
	s.pool = oneOf(d, "", "", "wide", "narrow")
}

func (g *generator) loop(s *spec) {
	plain := !s.loops()
	if s.rounds = 1 + g.below(3); plain && g.chance(0.5) {
		if s.until = 1 + g.below(s.rounds); g.chance(g.doom) {
			s.until = s.rounds + 1
		}
	}
}

func (g *generator) leaf(s *spec) {
	d := &g.dice
	s.doomed, s.doomedAt = d.chance(g.doom), oneOf(d, 0, 0, 2)
	if s.command = d.chance(0.45); !s.command {
		for range oneOf(d, 1, 2, 2, 3) {
			s.stages = append(s.stages, 1+d.below(3))
		}
		return
	}
	s.stages, s.onFleet = []int{1}, d.chance(0.4)
	if d.chance(0.2) {
		s.waits = d.chance(0.6)
		for i := range 1 + d.below(2) {
			added := g.newSpec()
			added.stages, added.follows = []int{1 + d.below(2)}, s.adds[max(0, i-1):]
			s.adds = append(s.adds, added)
		}
	}
}

func (p play) flow() *flow.Flow {
	pools := map[string]flow.Pool{"wide": {Weight: 3, Min: 1}, "narrow": {Max: 1}}
	return &flow.Flow{Name: p.id, Dir: "/", Bootstrap: flow.Bootstrap{Scheduler: p.scheduler, Pools: pools}, Steps: define(p.steps, "", true)}
}

// define writes specs as steps. suffix ends their names.
func define(specs []*spec, suffix string, top bool) []flow.Step {
	steps := make([]flow.Step, len(specs))
	for i, s := range specs {
		step := flow.Step{Name: s.name + suffix, Needs: []string{}, If: s.handler, Output: s.output, IfExists: s.ifExists, OnFailure: s.onFailure, Pool: s.pool}
		for _, earlier := range s.follows {
			step.Needs = append(step.Needs, earlier.name+suffix)
		}
		if top && len(s.follows) == 0 {
			step.Input = []flow.Input{{Path: inputs}}
		}
		if s.gate != nil {
			step.If = fmt.Sprintf(`steps.%s.values.odd == "yes"`, s.gate.name)
		}
		s.defineRepeats(&step)
		if s.members != nil {
			step.Steps = define(s.members, "", false)
		} else {
			s.defineProgram(&step)
		}
		steps[i] = step
	}
	return steps
}

func (s *spec) defineRepeats(step *flow.Step) {
	if s.items > 0 {
		step.Each, step.Concurrency = &flow.Each{Range: strconv.Itoa(s.items)}, s.concurrency
		if s.output != "" {
			step.Output += "-${{ item }}"
		}
		if s.skipsSecondItem {
			step.If = "item != 2"
		}
	}
	if s.rounds > 0 {
		if step.Loop = (&flow.Loop{Max: s.rounds}); s.until > 0 {
			step.Loop.Until = fmt.Sprintf(`values.round == "r%d"`, s.until)
		}
	}
}

func (s *spec) defineProgram(step *flow.Step) {
	step.Env = map[string]string{"SPEC": strconv.Itoa(s.number)}
	if s.argument != nil {
		step.Env["ARGUMENT"] = fmt.Sprintf("${{ steps.%s.values.digest }}", s.argument.name)
	}
	switch {
	case !s.command:
		step.MapReduce = &flow.MapReduce{Mapper: flow.Command{Shell: "cat"}}
	case s.blind:
		step.Run.Shell = "fake $JOBFLOW_OUTPUT"
	default:
		step.Run.Shell = "fake $JOBFLOW_INPUT $JOBFLOW_OUTPUT"
	}
	if s.onFleet {
		step.Fleet = fleetName
	}
}
