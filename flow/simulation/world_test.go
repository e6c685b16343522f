package simulation

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/jobflow/jobflow/bootstrap/executor"
	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/infra/memory"
)

const (
	root    = layout.Root("s3://sim/root")
	inputs  = "s3://sim/in"
	outputs = "s3://sim/out"
)

// options says how a seed is played.
type options struct {
	// unfenced makes the store ignore the conditions on writes to journals and heads.
	unfenced bool
	// trace, if set, is given a line for everything that happens.
	trace io.Writer
	// The executor makes an empty folder in space for each attempt, and servers look at
	// an empty flowFile. That is all the disk that a seed uses.
	space    *executor.Space
	flowFile string
}

// world is one seed's store, queues and processes, and what has been seen of them.
type world struct {
	options
	*scenario
	store  infra.Store
	queues infra.Queues
	began  time.Time
	runs   map[string]*runner
	// alive counts the processes that have not exited.
	alive sync.WaitGroup

	mu        sync.Mutex
	processes []*process
	// ticks holds the runs that servers have started.
	ticks map[string]*runner
	// fingerprint sums up everything that has happened, and when.
	fingerprint uint64
	rolled      map[dice]bool
	violations  []string
	// seen counts the faults and recoveries of each sort.
	seen map[string]int
	// setbacks counts the faults after which a run may fail, and must then be resumed.
	setbacks   int
	executions []execution
	executing  int
	// scratch keeps the parts of scratch outputs, by folder and name, after the store has dropped them.
	scratch map[string]map[string]piece
}

func newWorld(s *scenario, o options) *world {
	return &world{
		options: o, scenario: s, store: memory.NewStore(), queues: memory.NewQueues(), began: time.Now(),
		runs: map[string]*runner{}, ticks: map[string]*runner{}, rolled: map[dice]bool{}, seen: map[string]int{}, scratch: map[string]map[string]piece{},
	}
}

func (w *world) stormy() bool { return time.Since(w.began) < w.storm }

func (w *world) locked(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

// objects and uploads look into the store from outside, where that cannot fail.
func (w *world) objects(folder string, l infra.Listing) []infra.Object {
	objects, _ := infra.Gather(w.store.List(arrived, folder, l))
	return objects
}

func (w *world) uploads(folder string) []infra.Upload {
	uploads, _ := infra.Gather(w.store.Uploads(arrived, folder))
	return uploads
}

func (w *world) violate(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	w.note("VIOLATION", text, "")
	w.locked(func() { w.violations = append(w.violations, text) })
}

func (w *world) count(what string) { w.locked(func() { w.seen[what]++ }) }

func (w *world) setBack(what string) {
	w.count(what)
	w.locked(func() { w.setbacks++ })
}

// note adds an event to the fingerprint, in which the order within one instant does not count.
func (w *world) note(who, what, detail string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.fingerprint += uint64(w.roll(who, what, detail))
	if w.trace != nil {
		fmt.Fprintf(w.trace, "%12.9f %-14s %s %s\n", time.Since(w.began).Seconds(), who, what, detail)
	}
}

// dice is a stream of random numbers.
type dice uint64

// roll returns dice that depend on the seed, the time and the names, and so not on the
// order in which goroutines ask.
func (w *world) roll(names ...string) dice {
	hash := w.seed*0x9e3779b97f4a7c15 ^ uint64(time.Since(w.began))
	for _, name := range names {
		for i := 0; i < len(name); i++ {
			hash = (hash ^ uint64(name[i])) * 0x100000001b3
			i += randomAfter(name[:i+1])
		}
	}
	return dice(hash)
}

// randomAfter returns how many random characters follow a text: five after the time in
// a job's id, and eight after that in the id of a run or request. The fake clock starts on 2000-01-01.
func randomAfter(text string) int {
	const jobTime, runTime = len("946684800000"), len("20000101-000000-000-")
	switch n := len(text); {
	case n >= jobTime && text[n-jobTime:][:5] == "94668":
		return 5
	case n >= runTime && text[n-runTime:][:9] == "20000101-":
		return 8
	}
	return 0
}

// distinct keeps equal requests that leave at one instant from arriving at one.
func (w *world) distinct(d dice) dice {
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.rolled[d] {
		d++
	}
	w.rolled[d] = true
	return d
}

// below returns a number from 0 to n-1, by SplitMix64.
func (d *dice) below(n int) int {
	*d += 0x9e3779b97f4a7c15
	z := uint64(*d)
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return int((z ^ z>>31) % uint64(n))
}

func (d *dice) chance(p float64) bool { return float64(d.below(1e6)) < p*1e6 }

func (d *dice) between(low, high time.Duration) time.Duration {
	return low + time.Duration(d.below(int(high-low)))
}

func oneOf[T any](d *dice, choices ...T) T { return choices[d.below(len(choices))] }

// strikes reports whether a fault of that likelihood happens now, and counts it.
func (w *world) strikes(d *dice, p float64, what string) bool {
	if !d.chance(p) || !w.stormy() {
		return false
	}
	w.count(what)
	return true
}

var (
	errKilled = errors.New("the process was killed")
	errOutage = errors.New("the service gave no answer")
)

type role string

const (
	coordinating role = "coordinator"
	working      role = "worker"
	serving      role = "server"
	operating    role = "operator"
)

// process is one program on one machine. All that it does to the world goes through request.
type process struct {
	*world
	name string
	role role
	// stop asks it to exit, as SIGTERM does.
	stop context.CancelFunc
	// broken marks a worker whose bootstrap fails.
	broken bool

	// The world's lock guards the rest.
	dead, exited bool
	// Until cutOff its requests and replies hang. Until frozen its state machine stands still too.
	cutOff, frozen time.Time
	// skew is how wrong its idea of the store's clock is, during the storm.
	skew time.Duration
}

func (w *world) spawn(r role, main func(ctx context.Context, p *process)) *process {
	ctx, stop := context.WithCancel(context.Background())
	p := &process{world: w, role: r, stop: stop}
	w.locked(func() {
		p.name = fmt.Sprintf("%s-%d", r, len(w.processes))
		w.processes = append(w.processes, p)
	})
	w.alive.Go(func() {
		defer stop()
		main(ctx, p)
		w.locked(func() { p.exited = true })
	})
	return p
}

// kill cuts a process off for good. Its goroutines wind down, but nothing that they do is seen.
func (p *process) kill() {
	p.locked(func() { p.dead = true })
	p.stop()
}

// await waits for a pause to end, and returns errKilled if the process is dead.
func (p *process) await(until *time.Time) error {
	for {
		p.mu.Lock()
		left, dead := time.Until(*until), p.dead
		p.mu.Unlock()
		if dead {
			return errKilled
		} else if left <= 0 {
			return nil
		}
		time.Sleep(left)
	}
}

// request makes a call take effect at an instant of its own, which the seed picks. A
// request that has left arrives even if its sender has died or given up since. If the
// reply is lost, do is called again, as an SDK would.
func (p *process) request(ctx context.Context, what, key string, do func(again bool) error) error {
	if err := errors.Join(ctx.Err(), p.await(&p.cutOff)); err != nil {
		return err
	}
	d := p.distinct(p.roll(p.name, what, key))
	faulty := p.role != operating
	travel := d.between(time.Millisecond, 12*time.Millisecond)
	if faulty && p.strikes(&d, p.slowness, "slow request") || what == "put" && strings.Contains(key, "/journal/") && p.strikes(&d, p.slowJournal, "slow journal") {
		travel = d.between(0, 6*time.Second)
	}
	if what == "put" && strings.HasSuffix(key, "/head") {
		defer func(sent time.Time) {
			if time.Since(sent) > 20*time.Millisecond {
				p.count("slow head")
			}
		}(time.Now())
	}
	time.Sleep(travel)
	err := do(false)
	p.note(p.name, what, key)
	if faulty && err == nil && p.strikes(&d, p.lostReplies, "lost reply") {
		if time.Sleep(d.between(0, 300*time.Millisecond)); p.await(&p.cutOff) == nil {
			err = do(true)
		}
	}
	if faulty && p.stormy() && d.chance(p.outages) {
		p.setBack("outage")
		p.note(p.name, "outage of", what)
		err = errOutage
	}
	if interrupted := errors.Join(p.await(&p.cutOff), ctx.Err()); interrupted != nil {
		return interrupted
	}
	return err
}
