package flow

import "strconv"

type nodeKind int

const (
	nullNode nodeKind = iota
	scalarNode
	listNode
	mapNode
)

// node is a YAML value with its aliases and merges applied. Flows are read from
// nodes and written to them.
type node struct {
	kind nodeKind
	// text is a scalar or a null as it was typed, and plain says that it had no quotes.
	text    string
	plain   bool
	items   []*node
	entries []entry

	line, column int
	// size and depth measure the node with its aliases expanded.
	size, depth int
	// faulty marks a node that has been reported, so that what follows from its fault is not.
	faulty bool
	// unset marks a written value that is its key's default.
	unset bool
}

type entry struct{ key, value *node }

func textNode(text string) *node { return &node{kind: scalarNode, text: text, unset: text == ""} }

func plainNode(text string, unset bool) *node {
	return &node{kind: scalarNode, text: text, plain: true, unset: unset}
}

// child returns the value that one step of a path leads to, and the node that marks its place.
func (n *node) child(name string) (value, place *node) {
	for _, e := range n.entries {
		if e.key.text == name {
			return e.value, e.key
		}
	}
	i, err := strconv.Atoi(name)
	switch {
	case err == nil && i >= 0 && i < len(n.items):
		return n.items[i], n.items[i]
	case name == "0" && n.kind == mapNode:
		return n, n // A list of one may be written as its item.
	}
	return nil, nil
}

// describe says what a node is, for a message about its type.
func (n *node) describe() string {
	const longest = 60
	switch {
	case n.kind == listNode:
		return "a list"
	case n.kind == mapNode:
		return "a map"
	case n.kind == nullNode:
		return "nothing"
	case len(n.text) > longest:
		return strconv.Quote(string([]rune(n.text[:longest])) + "…")
	}
	return strconv.Quote(n.text)
}
