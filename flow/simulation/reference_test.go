package simulation

import (
	"fmt"
	"hash/fnv"
	"strconv"
	"strings"

	"github.com/jobflow/jobflow/flow"
)

// digest stands for the content of an output: the same for every correct execution.
type digest uint32

// The digests of the flows' input, and of what an output holds before the run.
const inputDigest, oldDigest digest = 1, 2

// digestOf is what the fake program of a step computes.
func digestOf(path string, read digest, argument string) digest {
	hash := fnv.New32a()
	fmt.Fprint(hash, path, " ", read, " ", argument)
	return digest(hash.Sum32() >> 1)
}

func (d digest) text() string { return "d" + strconv.Itoa(int(d)) }

// addedSuffix keeps the names of the steps that a driver's rounds and items add apart.
var addedSuffix = strings.NewReplacer("/", "-", "#", "-r", "[", "-i", "]", "").Replace

// reference is what a flow must come to, worked out by plain recursion with no use of
// the state machine. It evaluates every step that no failure leaves without input.
type reference struct {
	// results holds the digest of each step, round or item that has a program and succeeds.
	results map[string]digest
	tasks   map[string]int
	fails   map[string]bool
	// published holds what each named output comes to.
	published map[string]digest
	// halts says that some failure stops other steps, so that timing decides how many run.
	halts bool
	// handler is the flow's handler, if it has one that runs.
	handler string
}

// product is what a step hands on. Digests of several folders add up.
type product struct {
	digest digest
	// absent says that there is no output, and blamed that a failure is why.
	absent, blamed bool
	// starved says that something inside went without for that reason, and failed that something inside failed.
	starved, failed bool
}

// position is where a step runs.
type position struct {
	path        string
	feed        product
	argument    string
	item, round int
}

func evaluate(steps []*spec) *reference {
	r := &reference{results: map[string]digest{}, tasks: map[string]int{}, fails: map[string]bool{}, published: map[string]digest{}}
	r.list(steps, "", position{feed: product{digest: inputDigest}})
	return r
}

func (r *reference) list(steps []*spec, suffix string, group position) (last product) {
	made := map[*spec]product{}
	starved, failed := false, false
	for _, s := range steps {
		at := group
		at.path = strings.TrimPrefix(group.path+"/"+s.name+suffix, "/")
		if len(s.follows) > 0 {
			at.feed = product{}
		}
		for _, earlier := range s.follows {
			p := made[earlier]
			at.feed = product{digest: at.feed.digest + p.digest, absent: at.feed.absent || p.absent, blamed: at.feed.blamed || p.absent && p.blamed}
		}
		last = r.step(s, at, made)
		made[s], starved, failed = last, starved || last.starved, failed || last.failed
	}
	last.starved, last.failed, last.blamed = starved, failed, starved || failed
	return last
}

func without(source product) product {
	return product{absent: true, blamed: source.blamed, starved: source.blamed}
}

func (r *reference) step(s *spec, at position, siblings map[*spec]product) product {
	switch {
	case s.handler == "failed()" && len(r.fails) == 0:
		return product{absent: true}
	case s.handler != "":
		r.handler = at.path
	case siblings[s.gate].absent:
		return without(siblings[s.gate])
	case siblings[s.argument].absent:
		return without(siblings[s.argument])
	case s.gate != nil && siblings[s.gate].digest%2 == 0:
		return product{absent: true}
	case s.argument != nil:
		at.argument = siblings[s.argument].digest.text()
	}
	if s.items == 0 {
		return r.instance(s, at, s.output)
	}
	var all product
	gave := 0
	for item := 1; item <= s.items; item++ {
		if s.skipsSecondItem && item == 2 {
			continue
		}
		inner := at
		inner.path, inner.item = fmt.Sprintf("%s[%d]", at.path, item), item
		p := r.instance(s, inner, fmt.Sprintf("%s-%d", s.output, item))
		if all.starved, all.failed = all.starved || p.starved, all.failed || p.failed; !p.absent {
			all.digest, gave = all.digest+p.digest, gave+1
		}
	}
	all.absent = all.failed || gave < s.items && all.starved || gave == 0 && at.feed.absent
	all.blamed = all.failed || all.starved
	return all
}

// instance evaluates a step, or one item of it.
func (r *reference) instance(s *spec, at position, output string) (p product) {
	if s.rounds > 0 {
		p = r.loop(s, at)
	} else {
		p = r.body(s, at)
	}
	if s.output != "" && !p.absent {
		r.published[output] = p.digest
	}
	return p
}

func (r *reference) loop(s *spec, at position) (p product) {
	starved, failed := false, false
	for inner := at; ; inner.feed = (product{digest: p.digest}) {
		if inner.path == at.path {
			inner.round = 0
		}
		inner.round++
		inner.path = fmt.Sprintf("%s#%d", at.path, inner.round)
		p = r.body(s, inner)
		starved, failed = starved || p.starved, failed || p.failed
		p.starved, p.failed, p.blamed = starved, failed, starved || failed
		switch {
		case p.absent, inner.round == s.until, inner.round == s.rounds && s.until == 0:
			return p
		case inner.round == s.rounds:
			return r.fail(s, at.path)
		}
	}
}

func (r *reference) body(s *spec, at position) product {
	if s.members != nil {
		return r.list(s.members, "", at)
	}
	if s.blind {
		at.feed = product{}
	}
	switch {
	case at.feed.absent:
		return without(at.feed)
	case s.ifExists == flow.IfExistsSkip:
		return product{digest: oldDigest}
	case s.failsAt(at.item, at.round):
		return r.fail(s, at.path)
	}
	r.list(s.adds, "-"+addedSuffix(at.path), position{feed: product{digest: inputDigest}})
	r.results[at.path] = digestOf(at.path, at.feed.digest, at.argument)
	for _, tasks := range s.stages {
		r.tasks[at.path] += tasks
	}
	return product{digest: r.results[at.path]}
}

func (s *spec) failsAt(item, round int) bool {
	return s.doomed && (s.doomedAt == 0 || s.doomedAt == item || s.doomedAt == round)
}

func (r *reference) fail(s *spec, path string) product {
	r.fails[path], r.halts = true, r.halts || s.onFailure != flow.OnFailureContinue
	return product{absent: true, blamed: true, failed: true}
}
