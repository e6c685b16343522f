// Package expr evaluates the expressions of a flow file. The syntax is that of
// expr-lang; the values are jobflow's own, so that text stays as it was typed.
// Evaluation is pure and bounded.
package expr

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// Scope holds what an expression can name.
type Scope struct {
	Params          map[string]string
	RunID, RunError string
	RunTime         time.Time
	// Failed is the result of failed().
	Failed bool
	Item   Value
	// EachIndex and LoopIndex count from 1; they are 0 outside each and loop.
	EachIndex, LoopIndex int
	LoopPrevious         string
	// Step finds the step that steps.NAME means here.
	Step func(name string) (Step, bool)
	// Round is the round that an until judges.
	Round *Step
}

// Step is what an expression can read of a step or a round.
type Step struct {
	State    string
	Output   Value
	Values   map[string]Value
	Counters map[string]map[string]int64
	// Seen holds the counters that any round reported. Those missing from Counters are 0.
	Seen map[string]map[string]int64
}

// Error is a fault in an expression.
type Error struct {
	// Source is the expression or template, and Offset the characters in it before the fault.
	Source  string
	Offset  int
	Message string
}

func (e *Error) Error() string { return fmt.Sprintf("in %s: %s", Text(e.Source).describe(), e.Message) }

// Evaluate returns the value of a bare expression.
func Evaluate(source string, scope *Scope) (Value, error) {
	return (&evaluator{scope: scope}).run(source)
}

// Condition decides an if.
func Condition(source string, scope *Scope) (bool, error) {
	return (&evaluator{scope: scope}).decide(source)
}

// Until decides whether a loop stops. A counter that no round has reported is 0,
// but may not stop the loop, lest a misspelling pass for convergence.
func Until(source string, scope *Scope) (bool, error) {
	e := &evaluator{scope: scope, until: true}
	stop, err := e.decide(source)
	if stop && e.unreported != nil {
		return false, &Error{Source: source, Message: e.unreported.Error()}
	}
	return stop, err
}

// Reference is one use of a name: params.day has the Root params and the Name
// day, and steps.a.output has the Field output too. A call of failed or always is a Root.
type Reference struct {
	Root, Name, Field string
	// Offset counts the characters before the reference.
	Offset int
}

// References checks a bare expression and lists the names in it. Its error is an *Error.
func References(source string) ([]Reference, error) {
	p, err := programs.get(source, compile)
	if err != nil {
		return nil, err
	}
	return slices.Clone(p.references), nil
}

// Uses sums up what expressions name.
type Uses struct {
	Steps []string
	// Outputs lists the steps whose output or values are read.
	Outputs []string
	// Item is set by item and each.index, and Handler by failed() and always().
	Item, RunTime, Handler bool
}

// UsesOf returns what a bare expression names; a faulty one names nothing.
func UsesOf(source string) Uses {
	var uses Uses
	if strings.TrimSpace(source) == "" {
		return uses
	}
	references, _ := References(source)
	for _, reference := range references {
		uses.Add(reference)
	}
	return uses
}

// Add counts one more reference.
func (u *Uses) Add(r Reference) {
	switch r.Root {
	case "steps":
		if !slices.Contains(u.Steps, r.Name) {
			u.Steps = append(u.Steps, r.Name)
		}
		if (r.Field == "output" || r.Field == "values") && !slices.Contains(u.Outputs, r.Name) {
			u.Outputs = append(u.Outputs, r.Name)
		}
	case "item", "each":
		u.Item = true
	case "run":
		u.RunTime = u.RunTime || r.Name == "time"
	case "failed", "always":
		u.Handler = true
	}
}
