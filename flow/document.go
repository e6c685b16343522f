package flow

import (
	"fmt"

	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/token"

	"github.com/jobflow/jobflow/flow/suggest"
)

// document is a YAML file as nodes. Its root is nil if the file could not be read.
type document struct {
	report
	root    *node
	anchors map[string]*node
	// expanded counts the values that aliases stand for.
	expanded int
	refused  bool
}

func newDocument(file string, data []byte) *document {
	d := &document{report: report{file: file}, anchors: map[string]*node{}}
	if body := d.parseYAML(data); body != nil {
		if root := d.convert(body); !d.refused {
			d.root = root
		}
	}
	return d
}

// refuse reports a fault that leaves the document unreadable.
func (d *document) refuse(at ast.Node, format string, args ...any) {
	if !d.refused {
		d.addToken(at.GetToken(), fmt.Sprintf(format, args...))
	}
	d.refused = true
}

func (d *document) convert(from ast.Node) *node {
	if from == nil || d.refused {
		return &node{}
	}
	t := from.GetToken()
	n := &node{kind: scalarNode, line: t.Position.Line, column: max(1, t.Position.Column), size: 1}
	switch from := from.(type) {
	case *ast.AnchorNode:
		n = d.convert(from.Value)
		d.anchors[from.Name.GetToken().Value] = n
		return n
	case *ast.AliasNode:
		return d.alias(from)
	case *ast.MappingKeyNode:
		return d.convert(from.Value)
	case *ast.TagNode:
		tagged := *d.convert(from.Value)
		tagged.kind, tagged.plain = max(tagged.kind, scalarNode), false
		return &tagged
	case *ast.MappingNode:
		d.convertMap(n, from.Values)
	case *ast.SequenceNode:
		n.kind = listNode
		for _, item := range from.Values {
			n.items = append(n.items, n.adopt(d.convert(item)))
		}
	case *ast.LiteralNode:
		n.text = from.Value.Value
	case *ast.NullNode:
		n.kind = nullNode
		if t.Type != token.ImplicitNullType {
			n.text = t.Value
		}
	default:
		n.text, n.plain = t.Value, t.Type != token.SingleQuoteType && t.Type != token.DoubleQuoteType
	}
	n.size += len(n.text) / bytesPerValue
	if n.depth > maxNesting {
		d.refuse(from, "%s", tooDeep())
	}
	return n
}

func (n *node) adopt(child *node) *node {
	n.size, n.depth = n.size+child.size, max(n.depth, child.depth+1)
	return child
}

func (d *document) alias(from *ast.AliasNode) *node {
	name := from.Value.GetToken().Value
	target, ok := d.anchors[name]
	if !ok {
		hint := "put a value that starts with * in quotes"
		if nearest, ok := suggest.Nearest(name, sortedKeys(d.anchors)); ok {
			hint = fmt.Sprintf("did you mean *%s?", nearest)
		}
		d.refuse(from, "no anchor %q is defined above; %s", name, hint)
		return &node{}
	}
	if d.expanded += target.size; d.expanded > maxExpansion {
		d.refuse(from, "the aliases expand to more than %d values; repeat a step with each instead", maxExpansion)
	}
	return target
}

// convertMap fills in a map. Its own keys win over merged ones, and earlier merges over later.
func (d *document) convertMap(n *node, pairs []*ast.MappingValueNode) {
	n.kind = mapNode
	var merged []entry
	keys := make(map[string]*node, len(pairs))
	for _, pair := range pairs {
		key, value := d.convert(pair.Key), n.adopt(d.convert(pair.Value))
		first, repeated := keys[key.text]
		switch {
		case d.refused:
			return
		case pair.Key.IsMergeKey():
			merged = append(merged, d.mergedEntries(pair.Key, value)...)
		case key.kind > scalarNode:
			d.refuse(pair.Key, "a key must be text, not %s", key.describe())
		case repeated:
			d.addAt(key, nil, fmt.Sprintf("the key %s is repeated; it is first on line %d", key.describe(), first.line))
		default:
			key.kind = scalarNode // The key null is a word like any other.
			keys[key.text], n.entries = n.adopt(key), append(n.entries, entry{key, value})
		}
	}
	if len(n.entries) > 0 && n.entries[0].key.line == n.line {
		// A block map's own token is its first colon.
		n.column = min(n.column, n.entries[0].key.column)
	}
	for _, e := range merged {
		if keys[e.key.text] == nil {
			keys[e.key.text], n.entries = e.key, append(n.entries, e)
		}
	}
}

func (d *document) mergedEntries(at ast.Node, value *node) []entry {
	sources := []*node{value}
	if value.kind == listNode {
		sources = value.items
	}
	var entries []entry
	for _, source := range sources {
		if source.kind != mapNode {
			d.refuse(at, "<< merges maps, not %s", source.describe())
		}
		entries = append(entries, source.entries...)
	}
	return entries
}
