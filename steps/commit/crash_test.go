package commit_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/steps/commit"
)

// stop halts a coordinator at its nth call: that call and all later ones fail, or wait for wake.
type stop struct {
	n     int64
	calls atomic.Int64
	wake  chan struct{}
}

func (s *stop) reached() bool { return s.calls.Load() >= s.n }

func (s *stop) gate(call func() error) error {
	switch {
	case s.calls.Add(1) < s.n:
	case s.wake == nil:
		return errors.New("killed")
	default:
		<-s.wake
	}
	return call()
}

// atEachStage repeats a test with a stop at each call in turn, until the commit ends before the stop.
func atEachStage(t *testing.T, test func(w world, s *stop, when string)) {
	for name, build := range map[string]func(*testing.T) world{"remote": remoteWorld, "local": localWorld} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for n, more := int64(1), true; more && !t.Failed(); n++ {
				synctest.Test(t, func(t *testing.T) {
					s := &stop{n: n}
					test(build(t), s, fmt.Sprint("stopped at call ", n))
					more = s.reached()
				})
			}
		})
	}
}

// freeze runs a coordinator up to the stop, and returns a function that wakes it and waits for its end.
func freeze(j *job, s *stop) (wake func() error) {
	s.wake = make(chan struct{})
	result := make(chan error, 1)
	go func() { result <- j.run(s.gate) }()
	synctest.Wait()
	return func() error { close(s.wake); return <-result }
}

func TestKilledCommitRollsForward(t *testing.T) {
	for _, ifExists := range []flow.IfExists{flow.IfExistsFail, flow.IfExistsSkip, flow.IfExistsOverwrite} {
		t.Run(string(ifExists), func(t *testing.T) {
			atEachStage(t, func(w world, s *stop, when string) {
				if ifExists == flow.IfExistsOverwrite {
					must(w, w.job("", oldFiles).run(open))
				}
				j := w.job(ifExists, newFiles)
				w.write(files{"part-00000": large("a loser")})
				_ = j.run(s.gate)
				w.wantWholeOrUnmarked(when, oldFiles, newFiles)
				// The coordinator that takes over is killed too, at another stage.
				_ = j.run((&stop{n: s.n*7%40 + 1}).gate)
				w.wantWholeOrUnmarked(when+", and again", oldFiles, newFiles)
				start := time.Now()
				must(w, j.run(open), j.run(open))
				w.wantCommitted(when, newFiles)
				if waited := time.Since(start); waited > 0 {
					w.Errorf("%s: the job waited %s for its own claim", when, waited)
				}
			})
		})
	}
}

func TestDeadRunDoesNotBlockTheOutput(t *testing.T) {
	atEachStage(t, func(w world, s *stop, when string) {
		must(w, w.job("", oldFiles).run(open))
		_ = w.job(flow.IfExistsOverwrite, newFiles).run(s.gate)
		next := w.job(flow.IfExistsOverwrite, nextFiles)
		_, err := commit.Check(w.Context(), w.store, next.target)
		must(w, err, next.finish())
		w.wantCommitted(when, nextFiles)
	})
}

func TestFrozenCoordinatorWakesAfterItsSuccessor(t *testing.T) {
	for _, last := range []files{newFiles, nextFiles} {
		t.Run(fmt.Sprint(len(last), " files"), func(t *testing.T) {
			atEachStage(t, func(w world, s *stop, when string) {
				must(w, w.job("", oldFiles).run(open))
				j := w.job(flow.IfExistsOverwrite, newFiles)
				wake := freeze(j, s)
				must(w, j.run(open))
				if len(last) == len(nextFiles) {
					must(w, w.job(flow.IfExistsOverwrite, nextFiles).run(open))
				}
				_ = wake()
				w.wantCommitted(when, last)
			})
		})
	}
}

func TestFrozenRunWakesDuringAnotherRunsCommit(t *testing.T) {
	for _, other := range []int64{12, 20, 26, 32, 1000} {
		t.Run(fmt.Sprint("at its call ", other), func(t *testing.T) {
			atEachStage(t, func(w world, s *stop, when string) {
				must(w, w.job("", oldFiles).run(open))
				first := w.job(flow.IfExistsOverwrite, newFiles)
				wakeFirst := freeze(first, s)
				time.Sleep(time.Minute)
				second := w.job(flow.IfExistsOverwrite, nextFiles)
				wakeSecond := freeze(second, &stop{n: other})
				_ = wakeFirst()
				w.wantWholeOrUnmarked(when, oldFiles, newFiles, nextFiles)
				_ = wakeSecond()
				w.wantWholeOrUnmarked(when, oldFiles, newFiles, nextFiles)
				must(w, second.finish())
				w.wantCommitted(when, nextFiles)
			})
		})
	}
}

func TestRacingCommitsNeverMix(t *testing.T) {
	for ifExists, winners := range map[flow.IfExists]int{flow.IfExistsFail: 1, flow.IfExistsSkip: 4, flow.IfExistsOverwrite: 4} {
		for _, build := range []func(*testing.T) world{remoteWorld, localWorld} {
			for range 10 {
				synctest.Test(t, func(t *testing.T) { race(build(t), ifExists, winners) })
			}
		}
	}
}

func race(w world, ifExists flow.IfExists, winners int) {
	var group sync.WaitGroup
	var won atomic.Int64
	outputs := map[string]files{}
	for i := range 4 {
		name := fmt.Sprint("run ", i)
		outputs[name] = files{"part-00000": name, "part-00001": large(name), fmt.Sprint("part-0001", i): name}
		j := w.job(ifExists, outputs[name])
		group.Go(func() {
			if err := j.finish(); err == nil {
				won.Add(1)
			} else {
				wantRefusal(w.T, err, "if_exists")
			}
		})
	}
	group.Wait()
	got, _ := w.read()
	w.wantCommitted(string(ifExists), outputs[got["part-00000"]])
	if int(won.Load()) != winners {
		w.Errorf("if_exists: %s: %d runs succeeded, want %d", ifExists, won.Load(), winners)
	}
}

func TestLongCommitKeepsItsClaim(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := remoteWorld(t)
		slow, rival := w.job("", newFiles), w.job("", nextFiles)
		refusal := make(chan error, 1)
		must(t, commit.Run(t.Context(), w.store, slow.target, slow.parts, nil, func(json.RawMessage) error {
			go func() { refusal <- rival.run(open) }()
			time.Sleep(10 * time.Minute)
			if settled, err := commit.Settled(t.Context(), w.store, w.output); settled || len(refusal) > 0 {
				t.Errorf("the claim did not hold: %v", err)
			}
			return nil
		}))
		wantRefusal(t, <-refusal, "already exists")
		w.wantCommitted("after the wait", newFiles)
	})
}

func TestAbandonLeavesNothingButAWarning(t *testing.T) {
	atEachStage(t, func(w world, s *stop, when string) {
		must(w, w.job("", oldFiles).run(open))
		j := w.job(flow.IfExistsOverwrite, newFiles)
		_ = j.run(s.gate)
		time.Sleep(time.Hour)
		must(w, commit.Abandon(w.Context(), w.store, j.target, time.Now()))
		w.wantWholeOrUnmarked(when, oldFiles, newFiles)
		if got, success := w.read(); success && maps.Equal(got, newFiles) {
			w.wantCommitted(when, newFiles)
		}
		for upload, err := range w.store.Uploads(w.Context(), w.output) {
			if err == nil {
				w.Errorf("%s: %+v is still pending", when, upload)
			}
		}
	})
}

func TestRoundTrips(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := remoteWorld(t)
		trips := func(j *job) time.Duration {
			start := time.Now()
			must(t, j.run(func(call func() error) error { time.Sleep(time.Millisecond); return call() }))
			return time.Since(start) / time.Millisecond
		}
		small := files{"part-00000": "a", "part-00001": "b"}
		fresh, replacing := trips(w.job("", small)), trips(w.job(flow.IfExistsOverwrite, small))
		w.output = "s3://b/scratch/out"
		scratch := w.job("", small)
		scratch.target.Scratch = true
		if got := trips(scratch); got != 1 || fresh > 6 || replacing > 8 {
			t.Errorf("round trips: scratch %d, new output %d, overwrite %d", got, fresh, replacing)
		}
	})
}
