package main

import (
	"fmt"
	"regexp"
	"slices"
	"time"
)

// A workload is one piece of work and the contenders that do it.
type workload struct {
	name string
	// files are written to the folder in which the contenders run.
	files map[string]string
	// prepare, if set, runs once in that folder.
	prepare    func(*shell) error
	contenders []contender
	// order holds the options of sort(1) by which every part must be in order, if any.
	order string
	// permutes says that the result is the input's own lines.
	permutes bool
	target   target
}

type role int

const (
	// A subject is jobflow, and has a row of its own.
	subject role = iota
	// A peer is what people would use instead.
	peer
	// A floor is work that nobody could avoid, or else the case that subjects are held against.
	floor
)

// A contender is a bash script. It sees the folders $IN and $OUT, $CORES, and the binary $JOBFLOW.
type contender struct {
	name  string
	role  role
	input dataset
	// needs lists programs that may be missing.
	needs []string
	// Only script is timed. after may fail it.
	before, script, after string
	// exit is the status that the script must end with.
	exit int
	// writes says that the script leaves a result in $OUT, which must agree with the others'.
	writes bool
	// ownOrder excuses a peer that sorts by UTF-16 units, not by bytes.
	ownOrder bool
	// check, if set, judges what the script printed.
	check func(stdout []byte) error
	// figure, if set, gives the time to report in place of the script's own.
	figure func(outcome) (time.Duration, error)
	// fleet, if it has workers, puts the root, $IN and $OUT on S3.
	fleet fleet
}

func isSubject(c contender) bool { return c.role == subject }

func (w workload) row(c contender) string { return w.name + "/" + c.name }

// choose keeps the subjects whose rows match, with their peers and floors.
func choose(all []workload, only *regexp.Regexp) (chosen []workload) {
	for _, w := range all {
		w.contenders = slices.DeleteFunc(slices.Clone(w.contenders), func(c contender) bool { return c.role == subject && !only.MatchString(w.row(c)) })
		if slices.ContainsFunc(w.contenders, isSubject) {
			chosen = append(chosen, w)
		}
	}
	return chosen
}

// scale multiplies sizes and counts.
type scale float64

func (s scale) of(n int) int { return max(1, int(float64(n)*float64(s)+0.5)) }

func workloads(s scale, huge bool) []workload {
	all := slices.Concat(baselineJobs("", s), baselineJobs("-small", s/100), loops(s), commands("", s), commands("-small", s/10),
		shapes(s), tenfold(s), fleetLimits(s), []workload{planning(s), storedRuns(s), cached(s)})
	if huge {
		all = append(all, hugeJobs(s)...)
	}
	return all
}

// figures are the medians of a subject, its best peer and its floor, in seconds. 0 is unknown.
type figures struct {
	own, peer, floor float64
	memory           uint64
}

// A target says whether a subject's figures are good enough.
type target struct {
	text string
	// peer, floor and memory say which figures met reads.
	peer, floor, memory bool
	met                 func(figures) bool
}

func faster(times float64) target {
	return target{text: fmt.Sprintf("%g× the best peer", times), peer: true, met: func(f figures) bool { return f.own*times <= f.peer }}
}

func within(times float64, of string) target {
	return target{text: fmt.Sprintf("within %g× of %s", times, of), floor: true, met: func(f figures) bool { return f.own <= f.floor*times }}
}

func under(limit time.Duration) target {
	return target{text: "under " + limit.String(), met: func(f figures) bool { return f.own <= limit.Seconds() }}
}

func shapeTarget() target {
	return target{text: "2× the best peer, or within 1.3× of a floor that is not", peer: true, floor: true, met: func(f figures) bool {
		return f.own*2 <= f.peer || f.floor*2 > f.peer && f.own <= f.floor*1.3
	}}
}

func bounded() target {
	return target{text: "memory under 1 GB", memory: true, met: func(f figures) bool { return f.memory < gigabyte }}
}

func (t target) and(other target) target {
	return target{t.text + ", " + other.text, t.peer || other.peer, t.floor || other.floor, t.memory || other.memory,
		func(f figures) bool { return t.met(f) && other.met(f) }}
}

func (t target) verdict(f figures) string {
	switch {
	case t.peer && f.peer == 0, t.floor && f.floor == 0, t.memory && f.memory == 0:
		return "not judged"
	case t.met(f):
		return "met"
	}
	return "**missed**"
}
