package expr

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"

	"github.com/jobflow/jobflow/flow/suggest"
)

// maxSource is the longest expression, in bytes.
const maxSource = 16 << 10

// program is an expression whose syntax, names and calls are right.
type program struct {
	root       ast.Node
	references []Reference
}

func rootNames() []string {
	return []string{"params", "steps", "item", "each", "loop", "run", "counters", "values"}
}

// fixedFields lists the fields of a root whose fields do not depend on the flow.
func fixedFields(root string) []string {
	switch root {
	case "each":
		return []string{"index"}
	case "loop":
		return []string{"index", "previous"}
	case "run":
		return []string{"id", "time", "error"}
	}
	return nil
}

func compile(source string) (*program, error) {
	if len(source) > maxSource {
		return nil, &Error{Source: source, Message: fmt.Sprintf("the expression is longer than %d bytes", maxSource)}
	}
	masked, names := maskNames(source)
	tree, err := parser.Parse(masked)
	if err != nil {
		return nil, syntaxError(source, err)
	}
	c := &checker{source: source, names: names, budget: maxSource}
	c.check(tree.Node)
	if c.fault != nil {
		return nil, c.fault
	}
	return &program{root: tree.Node, references: c.references}, nil
}

func syntaxError(source string, err error) *Error {
	fault := &Error{Source: source, Message: err.Error()}
	if located, ok := errors.AsType[*file.Error](err); ok {
		fault.Offset, fault.Message = max(0, located.From), located.Message
	}
	switch {
	case strings.Contains(source, opening):
		fault.Message = "this is an expression already; drop the ${{ }} inside it"
	case strings.TrimSpace(source) == "":
		fault.Message = "the expression is empty"
	case strings.Contains(fault.Message, "EOF"):
		fault.Message = "the expression ends too soon"
	case strings.Contains(fault.Message, `Operator("=")`):
		fault.Message = "unexpected =; compare with =="
	}
	return fault
}

// checker finds the first fault in an expression, and collects its references.
type checker struct {
	source string
	// names holds what maskNames hid.
	names      map[int]string
	variables  []string
	references []Reference
	// budget bounds the walk, because the parser shares nodes: a ?: b holds a twice.
	budget int
	fault  *Error
}

func (c *checker) fail(node ast.Node, format string, args ...any) {
	if c.fault == nil {
		c.fault = &Error{Source: c.source, Offset: node.Location().From, Message: fmt.Sprintf(format, args...)}
	}
}

func (c *checker) check(nodes ...ast.Node) {
	for _, node := range nodes {
		if node == nil || c.fault != nil {
			continue
		}
		if c.budget--; c.budget < 0 {
			c.fail(node, "the expression is too complex")
		}
		c.checkNode(node)
	}
}

func (c *checker) checkNode(node ast.Node) {
	switch n := node.(type) {
	case *ast.NilNode, *ast.BoolNode, *ast.IntegerNode, *ast.FloatNode, *ast.StringNode:
	case *ast.IdentifierNode, *ast.MemberNode:
		c.checkPath(node)
	case *ast.PointerNode:
		if n.Name != "" {
			c.fail(n, "unknown name #%s; the current element is #", n.Name)
		}
	case *ast.ChainNode:
		c.check(n.Node)
	case *ast.PredicateNode:
		c.check(n.Node)
	case *ast.UnaryNode:
		c.check(n.Node)
	case *ast.BinaryNode:
		c.check(n.Left, n.Right)
		c.checkState(n)
	case *ast.SliceNode:
		c.check(n.Node, n.From, n.To)
	case *ast.ConditionalNode:
		c.check(n.Cond, n.Exp1, n.Exp2)
	case *ast.ArrayNode:
		c.check(n.Nodes...)
	case *ast.MapNode:
		c.check(n.Pairs...)
	case *ast.PairNode:
		c.check(n.Key, n.Value)
	case *ast.VariableDeclaratorNode:
		c.checkLet(n)
	case *ast.CallNode, *ast.BuiltinNode:
		c.checkCall(node)
	default:
		c.fail(node, "this syntax is not supported in a flow")
	}
}

func (c *checker) checkLet(n *ast.VariableDeclaratorNode) {
	if slices.Contains(rootNames(), n.Name) {
		c.fail(n, "%s is taken; give the variable another name", n.Name)
	}
	c.check(n.Value)
	c.variables = append(c.variables, n.Name)
	c.check(n.Expr)
	c.variables = c.variables[:len(c.variables)-1]
}

// pathOf splits a.b[c] into its base and its members.
func pathOf(node ast.Node) (base ast.Node, members []*ast.MemberNode) {
	for {
		member, ok := node.(*ast.MemberNode)
		if !ok {
			slices.Reverse(members)
			return node, members
		}
		node, members = member.Node, append(members, member)
	}
}

// literalKey returns the name of a path's member i, or "" if it has none or computes it.
func literalKey(members []*ast.MemberNode, i int) string {
	if i < len(members) {
		if name, ok := members[i].Property.(*ast.StringNode); ok {
			return name.Value
		}
	}
	return ""
}

func (c *checker) checkPath(node ast.Node) {
	base, members := pathOf(node)
	for _, member := range members {
		if name, ok := member.Property.(*ast.StringNode); ok && c.names[name.Location().From] != "" {
			name.Value = c.names[name.Location().From]
		}
		c.check(member.Property)
	}
	root, ok := base.(*ast.IdentifierNode)
	switch {
	case !ok:
		c.check(base)
	case slices.Contains(rootNames(), root.Value):
		c.checkReference(root, members)
	case !slices.Contains(c.variables, root.Value):
		c.fail(root, "unknown name %q (text goes in quotes); %s", root.Value, suggest.Hint(root.Value, rootNames()))
	}
}

func (c *checker) checkReference(root *ast.IdentifierNode, members []*ast.MemberNode) {
	r := Reference{Root: root.Value, Name: literalKey(members, 0), Field: literalKey(members, 1), Offset: root.Location().From}
	c.references = append(c.references, r)
	if fields := fixedFields(r.Root); fields != nil && !slices.Contains(fields, r.Name) {
		c.fail(root, "%s has no field %q; %s", r.Root, r.Name, suggest.Hint(r.Name, fields))
	}
	if r.Root != "steps" {
		return
	}
	fields := []string{"output", "state", "values", "counters"}
	if r.Name == "" || r.Field == "" {
		c.fail(root, "name a step and one of its fields (%s), as in steps.count.output", suggest.List(fields))
	} else if !slices.Contains(fields, r.Field) {
		c.fail(members[1], "a step has no field %q; %s", r.Field, suggest.Hint(r.Field, fields))
	}
}

// checkState refuses a comparison with a state that no step can have.
func (c *checker) checkState(n *ast.BinaryNode) {
	base, members := pathOf(n.Left)
	root, isName := base.(*ast.IdentifierNode)
	state, isText := n.Right.(*ast.StringNode)
	if !isName || !isText || root.Value != "steps" || literalKey(members, 1) != "state" || n.Operator != "==" && n.Operator != "!=" {
		return
	}
	states := []string{"pending", "running", "succeeded", "failed", "cancelled", "skipped"}
	if !slices.Contains(states, state.Value) {
		c.fail(state, "%q is not a state; %s", state.Value, suggest.Hint(state.Value, states))
	}
}

// callOf returns the function that a call names, or "" for a method, and its arguments.
func callOf(node ast.Node) (name string, arguments []ast.Node) {
	if builtin, ok := node.(*ast.BuiltinNode); ok {
		return builtin.Name, builtin.Arguments
	}
	call := node.(*ast.CallNode)
	if callee, ok := call.Callee.(*ast.IdentifierNode); ok {
		name = callee.Value
	}
	return name, call.Arguments
}

func (c *checker) checkCall(node ast.Node) {
	name, arguments := callOf(node)
	f, known := functions()[name]
	switch {
	case name == "":
		c.fail(node, "values have no methods; call a function, as in strftime(run.time, \"%%F\")")
	case name == "now":
		c.fail(node, "now() would differ when a run is resumed or backfilled; use run.time")
	case !known:
		c.fail(node, "unknown function %q; %s", name, suggest.Hint(name, slices.Sorted(maps.Keys(functions()))))
	case len(arguments) < f.least || len(arguments) > f.most:
		c.fail(node, "wrong number of arguments; write %s(%s)", name, f.usage)
	case name == "failed" || name == "always":
		c.references = append(c.references, Reference{Root: name, Offset: node.Location().From})
	default:
		c.check(arguments...)
		c.checkLiterals(node, f, arguments)
	}
}

// checkLiterals tries a time function now, so that a faulty format, duration or
// zone does not wait for the step that uses it.
func (c *checker) checkLiterals(node ast.Node, f function, arguments []ast.Node) {
	if f.samples == nil {
		return
	}
	values := make([]Value, len(arguments))
	for i, argument := range arguments {
		values[i] = Text(f.samples[i])
		if literal, ok := argument.(*ast.StringNode); ok {
			values[i] = Text(literal.Value)
		}
	}
	if _, err := f.call(values); err != nil {
		c.fail(node, "%v", err)
	}
}
