package flow

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/jobflow/jobflow/flow/expr"
)

// command is a shell line, or a list of arguments.
func command() shape[Command] {
	shell, args := checked(template(), refuseTemplateInShell), listOf(verbatim())
	return shape[Command]{
		read: func(r *reader, n *node, into *Command) {
			switch {
			case n.kind != listNode:
				shell.read(r, n, &into.Shell)
			case len(n.items) == 0 || n.items[0].kind <= scalarNode && n.items[0].text == "":
				r.fail(n, "%s: the list must start with a program", r.key())
			default:
				args.read(r, n, &into.Args)
			}
		},
		write: func(from *Command) *node {
			if len(from.Args) > 0 {
				return args.write(&from.Args)
			}
			return shell.write(&from.Shell)
		},
		schema: schema{AnyOf: []schema{shell.schema, args.schema}},
	}
}

// refuseTemplateInShell keeps a value from becoming code.
func refuseTemplateInShell(line string) string {
	_, rest, found := strings.Cut(line, "${{")
	if !found {
		return ""
	}
	source, _, _ := strings.Cut(rest, "}}")
	source = strings.Join(strings.Fields(source), " ")
	variable := "VALUE"
	if last := source[strings.LastIndexByte(source, '.')+1:]; last != "" && madeOf(last, "_") {
		variable = "MY_" + strings.ToUpper(last)
	}
	return fmt.Sprintf(`${{ }} is not filled in inside a shell command, where a value could become code; add env: {%s: %s} and write "$%[1]s"`,
		variable, quote("${{ "+source+" }}"))
}

// paramDefault is text as typed, or null for a required param.
func paramDefault() shape[*string] {
	s := pointerTo(fixed(verbatim()))
	read := s.read
	s.read = func(r *reader, n *node, into **string) {
		if n.kind != nullNode {
			read(r, n, into)
		}
	}
	return s
}

// needs keeps an empty list, which starts at once, apart from no list.
func needs() shape[[]string] {
	list := oneOrMore(name())
	return shape[[]string]{
		read: func(r *reader, n *node, into *[]string) {
			if n.kind == nullNode {
				r.want(n, "step names, or [] to start at once")
			}
			*into = []string{}
			list.read(r, n, into)
		},
		write: func(from *[]string) *node {
			n := list.write(from)
			n.unset = *from == nil
			return n
		},
		schema: list.schema,
	}
}

// notEmpty is a list whose absence means something else than no items.
func notEmpty[T any](s shape[[]T], what string) shape[[]T] {
	read := s.read
	s.read = func(r *reader, n *node, into *[]T) {
		if n.kind == nullNode || n.kind == listNode && len(n.leaves(nil)) == 0 {
			r.fail(n, "%s: expected at least one %s", r.key(), what)
			return
		}
		read(r, n, into)
	}
	return s
}

func reducerCount() shape[int] {
	return scalar("a whole number, 0 or more, or auto", schema{AnyOf: []schema{atLeast(0).schema, {Enum: []string{"auto"}}}},
		func(word string) (int, bool) {
			if strings.EqualFold(word, "auto") {
				return AutoReducers, true
			}
			n, err := strconv.ParseUint(word, 10, 31)
			return int(n), err == nil
		},
		func(n int) string {
			if n == AutoReducers {
				return "auto"
			}
			return strconv.Itoa(n)
		})
}

// replication is a tier, or Hadoop's number of copies.
func replication() shape[Tier] {
	s := choice(TierOneZone, TierStandard, TierMultiRegion)
	read := s.read
	s.read = func(r *reader, n *node, into *Tier) {
		switch copies, _ := strconv.Atoi(n.text); {
		case copies < 1 || n.line == 0:
			read(r, n, into)
		case copies == 1:
			*into = TierOneZone
		default:
			*into = TierStandard
		}
	}
	s.schema = schema{AnyOf: []schema{s.schema, atLeast(1).schema}}
	return s
}

// itemSource is a list of items, or an expression that gives one.
func itemSource() shape[Each] {
	source := expression()
	return shape[Each]{
		read: func(r *reader, n *node, into *Each) {
			if n.kind != listNode {
				source.read(r, n, &into.Expr)
				return
			}
			into.Items = make([]Value, len(n.items))
			for i, item := range n.items {
				if item.kind == nullNode {
					r.want(item, "an item")
				}
				into.Items[i] = item.value()
			}
		},
		write: func(from *Each) *node {
			if from.Items != nil {
				return valueNode(expr.List(from.Items...))
			}
			return source.write(&from.Expr)
		},
		schema: schema{Type: []string{"array", "string"}},
	}
}

func (n *node) value() Value {
	switch {
	case n.kind == nullNode:
		return Value{}
	case n.kind == listNode:
		items := make([]Value, len(n.items))
		for i, item := range n.items {
			items[i] = item.value()
		}
		return expr.List(items...)
	case n.kind == mapNode:
		fields := make(map[string]Value, len(n.entries))
		for _, e := range n.entries {
			fields[e.key.text] = e.value.value()
		}
		return expr.Map(fields)
	case n.plain:
		return expr.Literal(n.text)
	}
	return expr.Text(n.text)
}

func valueNode(v Value) *node {
	if items, ok := v.Items(); ok {
		n := &node{kind: listNode}
		for _, item := range items {
			n.items = append(n.items, valueNode(item))
		}
		return n
	}
	if fields, ok := v.Fields(); ok {
		n := &node{kind: mapNode}
		for _, name := range sortedKeys(fields) {
			n.entries = append(n.entries, entry{textNode(name), valueNode(fields[name])})
		}
		return n
	}
	if v.IsZero() {
		return &node{text: "null"}
	}
	return &node{kind: scalarNode, text: v.String(), plain: !v.IsText()}
}

// fanOut is the value of each, whose map form may hold the step's concurrency.
type fanOut struct {
	Each
	concurrency int
}

// eachOfStep reads each into its step. Concurrency is always written beside it.
func eachOfStep(s shape[fanOut]) shape[Step] {
	return shape[Step]{
		read: func(r *reader, n *node, step *Step) {
			var read fanOut
			s.read(r, n, &read)
			step.Each = &read.Each
			if read.concurrency != 0 {
				setConcurrency(r, n, step, read.concurrency)
			}
		},
		write: func(step *Step) *node {
			if step.Each == nil {
				return &node{unset: true}
			}
			return s.write(&fanOut{Each: *step.Each})
		},
		schema: s.schema,
	}
}

func concurrencyOfStep() shape[Step] {
	s := part(atLeast(1), func(s *Step) *int { return &s.Concurrency })
	read := s.read
	s.read = func(r *reader, n *node, step *Step) {
		var alone Step
		read(r, n, &alone)
		setConcurrency(r, n, step, alone.Concurrency)
	}
	return s
}

func setConcurrency(r *reader, n *node, step *Step, limit int) {
	if step.Concurrency != 0 {
		r.fail(n, "concurrency is given both inside each and beside it; keep one")
	}
	step.Concurrency = limit
}

// mapReduceOfStep puts the keys of a job among its step's. Any one of them makes the step a job.
func mapReduceOfStep(keys []key[MapReduce]) []key[Step] {
	lifted := inline(keys, func(s *Step) *MapReduce {
		if s.MapReduce == nil {
			s.MapReduce = &MapReduce{}
		}
		return s.MapReduce
	})
	whole := object(keys...)
	for i, k := range keys {
		lifted[i].write = func(s *Step) *node {
			if s.MapReduce == nil {
				return &node{unset: true}
			}
			n := k.write(s.MapReduce)
			if k.name == "cache" && !s.hasInputMapper() && whole.write(s.MapReduce).unset {
				n.unset = false // A job with only defaults still needs one key.
			}
			return n
		}
	}
	return lifted
}

func (s *Step) hasInputMapper() bool {
	for _, in := range s.Input {
		if !in.Mapper.IsZero() {
			return true
		}
	}
	return false
}
