package flow

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/jobflow/jobflow/flow/suggest"
)

// shape is how a Go value is written in a flow file. One shape reads it, writes
// it and describes it to editors, so that the three cannot disagree.
type shape[T any] struct {
	read   func(*reader, *node, *T)
	write  func(*T) *node
	schema schema
}

// reader knows where in a file a shape is reading.
type reader struct {
	*report
	path []string
}

func (r *reader) fail(n *node, format string, args ...any) {
	n.faulty = true
	r.addAt(n, r.path, fmt.Sprintf(format, args...))
}

// key is the name of the key being read.
func (r *reader) key() string {
	for _, name := range slices.Backward(r.path) {
		if _, err := strconv.Atoi(name); err != nil {
			return strings.Trim(strconv.Quote(name), `"`)
		}
	}
	return "the file"
}

// want reports a value of the wrong type or form.
func (r *reader) want(n *node, what string) {
	r.fail(n, "%s: expected %s, found %s", r.key(), what, n.describe())
}

// readAt reads the value under one more step of the path.
func readAt[T any](r *reader, name string, s shape[T], n *node, into *T) {
	if r.full() {
		return
	}
	r.path = append(r.path, name)
	s.read(r, n, into)
	r.path = r.path[:len(r.path)-1]
}

// key is one key of a map that fills in an S.
type key[S any] struct {
	name     string
	required bool
	shape[S]
}

// field describes a key that fills in the part of an S that at points to.
func field[S, T any](name string, s shape[T], at func(*S) *T, description string) key[S] {
	s.schema.Description = description
	return key[S]{name: name, shape: part(s, at)}
}

func part[S, T any](s shape[T], at func(*S) *T) shape[S] {
	return shape[S]{
		read:   func(r *reader, n *node, into *S) { s.read(r, n, at(into)) },
		write:  func(from *S) *node { return s.write(at(from)) },
		schema: s.schema,
	}
}

func required[S any](k key[S]) key[S] {
	k.required = true
	return k
}

// inline puts the keys of a part of an S among the keys of the S.
func inline[S, T any](keys []key[T], at func(*S) *T) []key[S] {
	lifted := make([]key[S], len(keys))
	for i, k := range keys {
		lifted[i] = key[S]{name: k.name, required: k.required, shape: part(k.shape, at)}
	}
	return lifted
}

// object is a map with fixed keys.
func object[S any](keys ...key[S]) shape[S] {
	names := make([]string, len(keys))
	described := schema{Type: []string{"object"}, Properties: map[string]schema{}, Additional: &schema{never: true}}
	for i, k := range keys {
		names[i], described.Properties[k.name] = k.name, k.schema
		if k.required {
			described.Required = append(described.Required, k.name)
		}
	}
	write := func(from *S) *node {
		n := &node{kind: mapNode}
		for _, k := range keys {
			if value := k.write(from); !value.unset {
				n.entries = append(n.entries, entry{plainNode(k.name, false), value})
			}
		}
		n.unset = len(n.entries) == 0
		return n
	}
	read := func(r *reader, n *node, into *S) { readObject(r, n, keys, names, into) }
	return shape[S]{read: read, write: write, schema: described}
}

func readObject[S any](r *reader, n *node, keys []key[S], names []string, into *S) {
	if n.kind == scalarNode || n.kind == listNode {
		r.want(n, "a map with the keys "+strings.Join(names, ", "))
		return
	}
	given := make([]bool, len(keys))
	for _, e := range n.entries {
		i := slices.Index(names, e.key.text)
		if i < 0 {
			i = r.unknownKey(n, e.key, names)
		}
		if i >= 0 {
			given[i] = true
			readAt(r, names[i], keys[i].shape, e.value, into)
			n.faulty = n.faulty || e.value.faulty && e.key.text != "steps"
		}
	}
	for i, k := range keys {
		if k.required && !given[i] {
			r.fail(n, "the key %q is missing: %s", k.name, k.schema.Description)
		}
	}
}

// unknownKey reports a key, and returns the position of the one that was meant, or -1.
// Reading the value as that key's keeps one slip from causing more problems.
func (r *reader) unknownKey(parent, name *node, names []string) int {
	if r.full() {
		return -1
	}
	meant, found := otherToolsKeys(name.text), true
	if !slices.Contains(names, meant) {
		meant, found = suggest.Nearest(name.text, names)
	}
	parent.faulty = true
	if !found {
		r.fail(name, "unknown key %s; the keys here are %s", name.describe(), strings.Join(names, ", "))
		return -1
	}
	r.fail(name, "unknown key %s; did you mean %q?", name.describe(), meant)
	if taken, _ := parent.child(meant); taken != nil {
		return -1
	}
	return slices.Index(names, meant)
}

// otherToolsKeys returns the key for what similar tools call by another name.
func otherToolsKeys(name string) string {
	switch strings.ToLower(name) {
	case "command", "cmd", "script", "shell":
		return "run"
	case "depends", "depends_on", "after", "requires":
		return "needs"
	case "retries", "retry":
		return "attempts"
	case "environment", "cmdenv":
		return "env"
	case "foreach", "for_each", "matrix":
		return "each"
	case "when", "condition":
		return "if"
	case "jobs", "tasks":
		return "steps"
	case "jobconf", "conf":
		return "properties"
	case "parameters":
		return "params"
	case "cron":
		return "schedule"
	case "map":
		return "mapper"
	case "queue":
		return "pool"
	}
	return ""
}

// listOf is a list. A key with nothing after it is an empty one.
func listOf[T any](item shape[T]) shape[[]T] {
	return shape[[]T]{
		read: func(r *reader, n *node, into *[]T) {
			if n.kind == scalarNode || n.kind == mapNode {
				r.want(n, "a list")
			}
			if len(n.items) > 0 {
				*into = make([]T, len(n.items))
			}
			for i, child := range n.items {
				readAt(r, strconv.Itoa(i), item, child, &(*into)[i])
			}
		},
		write: func(from *[]T) *node {
			n := &node{kind: listNode, unset: len(*from) == 0}
			for i := range *from {
				n.items = append(n.items, item.write(&(*from)[i]))
			}
			return n
		},
		schema: schema{Type: []string{"array"}, Items: &item.schema},
	}
}

// oneOrMore is a list, which may also hold lists, or else its one item.
func oneOrMore[T any](item shape[T]) shape[[]T] {
	list := listOf(item)
	return shape[[]T]{
		read: func(r *reader, n *node, into *[]T) {
			if n.kind != nullNode {
				list.read(r, &node{kind: listNode, items: n.leaves(nil)}, into)
			}
		},
		write: func(from *[]T) *node {
			n := list.write(from)
			if len(n.items) == 1 && n.items[0].kind == scalarNode && !n.items[0].unset {
				return n.items[0]
			}
			return n
		},
		schema: schema{AnyOf: []schema{item.schema, {Type: []string{"array"}, Items: &schema{AnyOf: []schema{item.schema, list.schema}}}}},
	}
}

func (n *node) leaves(found []*node) []*node {
	if n.kind != listNode {
		return append(found, n)
	}
	for _, item := range n.items {
		found = item.leaves(found)
	}
	return found
}

// mapOf is a map whose keys the user chooses.
func mapOf[T any](name shape[string], value shape[T]) shape[map[string]T] {
	return shape[map[string]T]{
		read: func(r *reader, n *node, into *map[string]T) {
			if n.kind == scalarNode || n.kind == listNode {
				r.want(n, "a map, as in {name: value}")
			}
			if len(n.entries) > 0 {
				*into = make(map[string]T, len(n.entries))
			}
			for _, e := range n.entries {
				var v T
				name.read(r, e.key, new(string))
				readAt(r, e.key.text, value, e.value, &v)
				(*into)[e.key.text] = v
			}
		},
		write: func(from *map[string]T) *node {
			n := &node{kind: mapNode, unset: len(*from) == 0}
			for _, k := range sortedKeys(*from) {
				v := (*from)[k]
				n.entries = append(n.entries, entry{textNode(k), value.write(&v)})
			}
			return n
		},
		schema: schema{Type: []string{"object"}, Names: &name.schema, Additional: &value.schema},
	}
}

// pointerTo is a value that is nil unless its key is there.
func pointerTo[T any](s shape[T]) shape[*T] {
	return shape[*T]{
		read: func(r *reader, n *node, into **T) {
			*into = new(T)
			s.read(r, n, *into)
		},
		write: func(from **T) *node {
			if *from == nil {
				return &node{text: "null", unset: true}
			}
			n := s.write(*from)
			n.unset = false
			return n
		},
		schema: s.schema,
	}
}

// shorthand is an object that may be written as the value of its first key alone.
func shorthand[S any](keys ...key[S]) shape[S] {
	long, short := object(keys...), keys[0]
	return shape[S]{
		read: func(r *reader, n *node, into *S) {
			if n.kind == mapNode {
				long.read(r, n, into)
			} else {
				short.read(r, n, into)
			}
		},
		write: func(from *S) *node {
			n := long.write(from)
			if len(n.entries) == 1 && n.entries[0].key.text == short.name {
				return n.entries[0].value
			}
			return n
		},
		schema: schema{AnyOf: []schema{short.schema, long.schema}},
	}
}
