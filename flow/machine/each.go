package machine

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/expr"
	"github.com/jobflow/jobflow/flow/history"
)

// itemLabel is how much of an item is kept for people to see.
const itemLabel = 80

// batch is an outermost step with `each`. Its items are as old as it is, and
// only a few more of them are open than the slots can take.
type batch struct {
	turn
	// backlog counts the nodes inside that are open but have run nothing yet.
	backlog int
	// held holds the steps that wait for the backlog to shrink.
	held []*node
	// paces estimates how long each command inside takes.
	paces map[*flow.Step]time.Duration
}

func (m *Machine) markUnstarted(n *node) {
	n.unstarted = true
	if n.batch != nil {
		n.batch.backlog++
	}
}

func (m *Machine) markStarted(n *node) {
	if n.unstarted && n.batch != nil {
		// Refilling in bursts lets one journal write serve many items.
		if n.batch.backlog--; n.batch.backlog <= m.lookahead()/2 {
			for _, held := range n.batch.held {
				m.wake(held)
			}
			n.batch.held = nil
		}
	}
	n.unstarted = false
}

// each runs a step's body once per item.
type each struct {
	m    *Machine
	node *node
	// body is the step as one item runs it.
	body      flow.Step
	condition string
	listing   bool
	count     int
	item      func(i int) flow.Value
	results   []itemResult
	counters  flow.Counters
	cancelled string
	starved   bool
}

type itemResult struct {
	ran    bool
	output flow.Value
	values map[string]flow.Value
}

func (m *Machine) startEach(n *node) error {
	source, err := n.step.Each.Resolve(&n.scope)
	if err != nil {
		return err
	}
	e := &each{m: m, node: n, body: *n.step}
	e.body.Each, e.body.Timeout = nil, 0
	if expr.UsesOf(n.step.If).Item {
		e.condition = n.step.If
	}
	if n.body = e; n.batch == nil {
		n.batch = &batch{turn: turn{age: n.age}, paces: map[*flow.Step]time.Duration{}}
	}
	switch listed := m.run.Step(n.path).Listed; {
	case source.Range != "":
		count, err := strconv.Atoi(source.Range)
		if err != nil || count < 0 {
			return fmt.Errorf("each: range is %q, not a count", source.Range)
		}
		return e.open(count, func(i int) flow.Value { return expr.Int(i + 1) })
	case source.Glob == "" && source.Lines == "":
		return e.open(len(source.Items), func(i int) flow.Value { return source.Items[i] })
	case listed != nil:
		return e.openListed(listed)
	}
	e.listing = true
	m.markUnstarted(n)
	m.effects.List = append(m.effects.List, Listing{Path: n.path, Each: source})
	return nil
}

func (ev Listed) apply(m *Machine) {
	n := m.open[ev.Path]
	if n == nil {
		return
	}
	e := n.body.(*each)
	e.listing = false
	m.markStarted(n)
	if ev.Failure != nil {
		m.end(n, failed(ev.Failure))
	} else if err := e.openListed(ev.Items); err != nil {
		m.end(n, failed(err))
	} else {
		m.record(history.Record{Path: n.path, Listed: append([]string{}, ev.Items...)})
		m.wake(n)
	}
}

func (e *each) openListed(items []string) error {
	return e.open(len(items), func(i int) flow.Value { return expr.Text(items[i]) })
}

func (e *each) open(count int, item func(int) flow.Value) error {
	if count > expr.MaxItems {
		return fmt.Errorf("each: %d items is past the limit of %d; use a map-reduce step with split: {lines: N}", count, expr.MaxItems)
	}
	e.count, e.item = count, item
	start := e.m.run.Step(e.node.path).Start
	start.Items = count
	e.m.record(history.Record{Path: e.node.path, Started: &start})
	return nil
}

func (e *each) advance() {
	n := e.node
	if e.listing && n.verdict == nil {
		return
	}
	// What an earlier coordinator started is accounted for, even after a failure.
	opened := len(e.m.run.Step(n.path).Steps)
	for len(e.results) < e.count && (!n.halted || len(e.results) < opened) && e.hasRoom() {
		e.start()
	}
	if len(n.children) == 0 {
		e.m.conclude(n, e.outcome())
	}
}

func (e *each) hasRoom() bool {
	n := e.node
	if limit := n.step.Concurrency; limit > 0 && len(n.children) >= limit {
		return false
	}
	if len(n.children) == 0 || n.batch.held == nil && n.batch.backlog < e.m.lookahead() {
		return true
	}
	if !slices.Contains(n.batch.held, n) {
		n.batch.held = append(n.batch.held, n)
	}
	return false
}

func (e *each) start() {
	i := len(e.results)
	e.results = append(e.results, itemResult{})
	n := e.node.child(i, history.ItemPath(e.node.path, i+1), &e.body)
	n.scope.Item, n.scope.EachIndex = e.item(i), i+1
	switch start := (history.Start{Item: fmt.Sprintf("%.*s", itemLabel, n.scope.Item.String())}); {
	case e.m.recall(n), e.m.takeUp(n, start):
	case e.node.halted:
		e.m.end(n, cancelledByHalt())
	case e.m.admit(n, e.condition):
		e.m.begin(n, start)
	}
}

func (e *each) collect(child *node) {
	outcome := child.outcome
	e.results[child.position] = itemResult{ran: !outcome.Withheld, output: outcome.Output, values: outcome.Values}
	e.counters.Merge(outcome.Counters)
	e.starved = e.starved || outcome.Starved
	if outcome.State == flow.Cancelled {
		e.cancelled = outcome.Reason
	}
}

func (e *each) outcome() history.Outcome {
	switch {
	case e.node.failure != nil:
		return history.Outcome{Counters: e.counters, Withheld: true}
	case e.cancelled != "":
		return cancelled(e.cancelled)
	case len(e.results) < e.count:
		return cancelledByHalt()
	}
	ran := slices.DeleteFunc(e.results, func(r itemResult) bool { return !r.ran })
	// A list that is short for want of input must not pass for the whole.
	if len(ran) < e.count && (e.starved || len(ran) == 0 && e.node.feed.withheld.name != "") {
		return history.Outcome{State: flow.Succeeded, Counters: e.counters, Withheld: true, Starved: e.starved}
	}
	var outputs []flow.Value
	values := map[string]flow.Value{}
	for _, result := range ran {
		if !result.output.IsZero() {
			outputs = append(outputs, result.output)
		}
		for key := range result.values {
			if _, gathered := values[key]; !gathered {
				values[key] = gather(ran, key)
			}
		}
	}
	return history.Outcome{State: flow.Succeeded, Output: expr.List(outputs...), Values: values, Counters: e.counters, Starved: e.starved}
}

// gather lists one value of every item. An item that did not set it keeps its place with empty text.
func gather(results []itemResult, key string) flow.Value {
	column := make([]flow.Value, len(results))
	for i, result := range results {
		value, set := result.values[key]
		if !set {
			value = expr.Text("")
		}
		column[i] = value
	}
	return expr.List(column...)
}
