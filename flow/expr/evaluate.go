package expr

import (
	"errors"
	"fmt"
	"maps"

	"github.com/expr-lang/expr/ast"
)

// An evaluation may spend maxWork units: one for each operation, list item and
// bytesPerUnit of text that it reads or makes.
const (
	maxWork      = 5_000_000
	bytesPerUnit = 16
)

var errTooMuchWork = errors.New("the expression does too much work; compute this in a command step")

// evaluator holds the state of one evaluation.
type evaluator struct {
	scope *Scope
	// until defers the error about a counter that was never reported to unreported.
	until      bool
	unreported error
	variables  map[string]Value
	// element is what # stands for.
	element Value
	work    int
}

func (e *evaluator) run(source string) (Value, error) {
	p, err := programs.get(source, compile)
	if err != nil {
		return Value{}, err
	}
	value, err := e.eval(p.root)
	if err != nil {
		return Value{}, &Error{Source: source, Message: err.Error()}
	}
	return value, nil
}

func (e *evaluator) decide(source string) (bool, error) {
	value, err := e.run(source)
	if err != nil {
		return false, err
	}
	decision, err := value.asBool()
	if err != nil {
		return false, &Error{Source: source, Message: err.Error()}
	}
	return decision, nil
}

// spend counts values that were read or made against the limit, which eval enforces.
func (e *evaluator) spend(values ...Value) {
	for _, value := range values {
		e.work += value.weight()
	}
}

func (e *evaluator) eval(node ast.Node) (Value, error) {
	e.work++
	value, err := e.evalNode(node)
	if e.work > maxWork {
		return Value{}, errTooMuchWork
	}
	return value, err
}

func (e *evaluator) evalNode(node ast.Node) (Value, error) {
	switch n := node.(type) {
	case *ast.BoolNode:
		return Bool(n.Value), nil
	case *ast.IntegerNode:
		return Int(n.Value), nil
	case *ast.FloatNode:
		return realValue(n.Value)
	case *ast.StringNode:
		return stringValue(n.Value), nil
	case *ast.PointerNode:
		return e.element, nil
	case *ast.IdentifierNode, *ast.MemberNode:
		return e.evalPath(node)
	case *ast.ChainNode:
		return e.evalOrNull(n.Node)
	case *ast.PredicateNode:
		return e.eval(n.Node)
	case *ast.UnaryNode:
		return e.evalUnary(n)
	case *ast.BinaryNode:
		return e.evalBinary(n)
	case *ast.SliceNode:
		return e.evalSlice(n)
	case *ast.ConditionalNode:
		return e.evalConditional(n)
	case *ast.ArrayNode:
		items, err := e.evalAll(n.Nodes...)
		return List(items...), err
	case *ast.MapNode:
		return e.evalMap(n)
	case *ast.VariableDeclaratorNode:
		return e.evalLet(n)
	case *ast.CallNode, *ast.BuiltinNode:
		return e.evalCall(callOf(node))
	}
	return Value{}, nil
}

// evalAll evaluates the operands of something that reads them whole.
func (e *evaluator) evalAll(nodes ...ast.Node) ([]Value, error) {
	values := make([]Value, len(nodes))
	for i, node := range nodes {
		var err error
		if values[i], err = e.eval(node); err != nil {
			return nil, err
		}
		if e.spend(values[i]); e.work > maxWork {
			return nil, errTooMuchWork
		}
	}
	return values, nil
}

func (e *evaluator) evalBool(node ast.Node) (bool, error) {
	value, err := e.eval(node)
	if err != nil {
		return false, err
	}
	return value.asBool()
}

// evalOrNull gives null for a field, value or counter that is not there.
func (e *evaluator) evalOrNull(node ast.Node) (Value, error) {
	until := e.until
	e.until = false
	value, err := e.eval(node)
	e.until = until
	if _, missing := errors.AsType[missingError](err); missing {
		return Value{}, nil
	}
	return value, err
}

func (e *evaluator) evalUnary(n *ast.UnaryNode) (Value, error) {
	if n.Operator == "!" || n.Operator == "not" {
		truth, err := e.evalBool(n.Node)
		return Bool(!truth), err
	}
	value, err := e.eval(n.Node)
	if err != nil {
		return Value{}, err
	}
	return operate("*", value, Text(n.Operator+"1"))
}

func (e *evaluator) evalBinary(n *ast.BinaryNode) (Value, error) {
	switch n.Operator {
	case "&&", "and", "||", "or":
		truth, err := e.evalBool(n.Left)
		if err == nil && truth == (n.Operator == "&&" || n.Operator == "and") {
			truth, err = e.evalBool(n.Right)
		}
		return Bool(truth), err
	case "??":
		if value, err := e.evalOrNull(n.Left); err != nil || !value.IsZero() {
			return value, err
		}
		return e.eval(n.Right)
	}
	operands, err := e.evalAll(n.Left, n.Right)
	if err != nil {
		return Value{}, err
	}
	result, err := operate(n.Operator, operands[0], operands[1])
	e.spend(result)
	return result, err
}

func (e *evaluator) evalConditional(n *ast.ConditionalNode) (Value, error) {
	truth, err := e.evalBool(n.Cond)
	switch {
	case err != nil:
		return Value{}, err
	case truth:
		return e.eval(n.Exp1)
	}
	return e.eval(n.Exp2)
}

func (e *evaluator) evalMap(n *ast.MapNode) (Value, error) {
	fields := make(map[string]Value, len(n.Pairs))
	for _, node := range n.Pairs {
		pair := node.(*ast.PairNode)
		entry, err := e.evalAll(pair.Key, pair.Value)
		if err != nil {
			return Value{}, err
		}
		fields[entry[0].String()] = entry[1]
	}
	return Map(fields), nil
}

func (e *evaluator) evalLet(n *ast.VariableDeclaratorNode) (Value, error) {
	value, err := e.eval(n.Value)
	if err != nil {
		return Value{}, err
	}
	outer := e.variables
	defer func() { e.variables = outer }()
	e.work += len(outer)
	e.variables = make(map[string]Value, len(outer)+1)
	maps.Copy(e.variables, outer)
	e.variables[n.Name] = value
	return e.eval(n.Expr)
}

func (e *evaluator) evalSlice(n *ast.SliceNode) (Value, error) {
	operands, err := e.evalAll(n.Node)
	if err != nil {
		return Value{}, err
	}
	whole := operands[0]
	if whole.kind == kindList {
		from, to, err := e.evalBounds(n, len(whole.items))
		return List(whole.items[from:to]...), err
	}
	text, err := whole.asText()
	if err != nil {
		return Value{}, err
	}
	characters := []rune(text)
	from, to, err := e.evalBounds(n, len(characters))
	return stringValue(string(characters[from:to])), err
}

// evalBounds clamps a slice to length. A negative bound counts from the end.
func (e *evaluator) evalBounds(n *ast.SliceNode, length int) (from, to int, err error) {
	bounds := [2]int{0, length}
	for i, node := range []ast.Node{n.From, n.To} {
		if node == nil {
			continue
		}
		value, err := e.eval(node)
		if err != nil {
			return 0, 0, err
		}
		bound, err := value.asInt()
		if err != nil {
			return 0, 0, err
		}
		if bound < 0 {
			bound += length
		}
		bounds[i] = min(max(bound, 0), length)
	}
	return min(bounds[0], bounds[1]), bounds[1], nil
}

func (e *evaluator) evalCall(name string, arguments []ast.Node) (Value, error) {
	if name == "failed" {
		return Bool(e.scope.Failed), nil
	}
	f := functions()[name]
	var values []Value
	var err error
	if f.iterates {
		values, err = e.evalIteration(arguments)
	} else {
		values, err = e.evalAll(arguments...)
	}
	if err != nil {
		return Value{}, err
	}
	result, err := f.call(values)
	if err != nil {
		return Value{}, fmt.Errorf("%s: %w", name, err)
	}
	e.spend(result)
	return result, nil
}

// evalIteration returns a list, and the list of what a predicate gives for each of its items.
func (e *evaluator) evalIteration(arguments []ast.Node) ([]Value, error) {
	values, err := e.evalAll(arguments[0])
	if err != nil {
		return nil, err
	}
	items, err := values[0].asList()
	if err != nil || len(arguments) == 1 {
		return append(values, values[0]), err
	}
	outer := e.element
	defer func() { e.element = outer }()
	results := make([]Value, len(items))
	for i, item := range items {
		e.element = item
		if results[i], err = e.eval(arguments[1]); err != nil {
			return nil, err
		}
		e.spend(results[i])
	}
	return append(values, List(results...)), nil
}
