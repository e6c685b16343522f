package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

const (
	// A peer that takes this many times as long as the best is not timed again.
	hopeless = 1.1
	// turnLimit ends a contender that hangs.
	turnLimit = 20 * time.Minute
)

// A record is how a contender did.
type record struct {
	contender
	times  []time.Duration
	memory uint64
	// missing names a program for want of which it was not run.
	missing string
	err     error
}

func median(times []time.Duration) time.Duration {
	if len(times) == 0 {
		return 0
	}
	sorted := slices.Sorted(slices.Values(times))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// best returns the fastest sound record of a role, or an empty one.
func best(records []record, of role) (fastest record) {
	for _, r := range records {
		if r.role == of && r.err == nil && r.times != nil && (fastest.times == nil || median(r.times) < median(fastest.times)) {
			fastest = r
		}
	}
	return fastest
}

// measure runs a workload's contenders in turns, so that a change in the machine's load meets them all.
func (b *bench) measure(ctx context.Context, w workload) []record {
	sh, err := b.enter(ctx, w)
	defer os.RemoveAll(sh.dir)
	records := make([]record, len(w.contenders))
	for i, c := range w.contenders {
		records[i] = record{contender: c, err: err}
		for _, program := range c.needs {
			if _, err := exec.LookPath(program); err != nil {
				records[i].missing = cmp.Or(records[i].missing, program)
			}
		}
	}
	results := referee{workload: w, expected: map[string]answer{}}
	for range b.runs {
		limit := hopeless * median(best(records, peer).times).Seconds()
		for i := range records {
			r := &records[i]
			if ctx.Err() != nil || r.err != nil || r.missing != "" || r.role == peer && median(r.times).Seconds() > limit {
				continue
			}
			if r.err = b.turn(sh, r, results); r.err != nil {
				fmt.Fprintf(b.progress, "%s: %v\n", w.row(r.contender), r.err)
			} else {
				fmt.Fprintf(b.progress, "%s: %s\n", w.row(r.contender), brief(r.times[len(r.times)-1]))
			}
		}
	}
	return records
}

// enter makes a workload's folder.
func (b *bench) enter(ctx context.Context, w workload) (*shell, error) {
	sh := b.shell(ctx, filepath.Join(b.work, w.name))
	err := os.Mkdir(sh.dir, 0o777)
	for name, text := range w.files {
		err = errors.Join(err, os.WriteFile(filepath.Join(sh.dir, name), []byte(text+"\n"), 0o666))
	}
	if err == nil && w.prepare != nil {
		err = w.prepare(sh)
	}
	return sh, err
}

// A stage is everything set for a contender's script to start.
type stage struct {
	*shell
	// in and out are local folders, of which a site has its own copies.
	in, out string
	site    *site
}

// set clears what the last turn left, and does all that is not timed.
func (b *bench) set(sh *shell, c contender) (s stage, err error) {
	s.out = filepath.Join(sh.dir, "out")
	if s.in, err = b.materialize(sh.ctx, c.input); err != nil {
		return s, err
	} else if _, err := sh.run("rm -rf out out-* root state tmp; mkdir tmp state"); err != nil {
		return s, err
	}
	state := filepath.Join(sh.dir, "state")
	s.shell = sh.with("IN="+s.in, "OUT="+s.out, "JOBFLOW_ROOT="+filepath.Join(sh.dir, "root"), "TMPDIR="+state, "XDG_CACHE_HOME="+state)
	if c.fleet.workers > 0 {
		s.site = &site{}
		if s.shell, err = s.site.open(s.shell, c, s.in); err != nil {
			return s, err
		}
	}
	_, err = s.run(c.before)
	// Otherwise a contender's own sync would pay for what was written before its turn.
	syscall.Sync()
	return s, err
}

func (b *bench) turn(sh *shell, r *record, results referee) (err error) {
	ctx, cancel := context.WithTimeout(sh.ctx, turnLimit)
	defer cancel()
	s, err := b.set(b.shell(ctx, sh.dir), r.contender)
	defer func() { err = errors.Join(err, s.site.close()) }()
	if err != nil {
		return err
	}
	o, err := s.run(r.script)
	if o.exit != r.exit || o.wall == 0 {
		return cmp.Or(err, fmt.Errorf("exit status 0, not %d", r.exit))
	}
	r.memory = max(r.memory, o.memory, s.site.peakMemory())
	if _, err := s.run(r.after); err != nil {
		return fmt.Errorf("%s: %w", r.after, err)
	} else if r.check != nil {
		if err := r.check(o.stdout); err != nil {
			return err
		}
	}
	if r.writes {
		if err := s.site.download(ctx, s.out); err != nil {
			return err
		} else if err := results.judge(s, r.contender); err != nil {
			return err
		}
	}
	if r.figure != nil {
		if o.wall, err = r.figure(o); err != nil {
			return err
		}
	}
	r.times = append(r.times, o.wall)
	return nil
}
