package flow

import (
	"fmt"
	"slices"
	"strings"

	"github.com/goccy/go-yaml/token"
)

// checkTokens refuses what the YAML parser would misread, or take quadratic time to read.
func (r *report) checkTokens(all token.Tokens) {
	tokens := slices.DeleteFunc(slices.Clone(all), func(t *token.Token) bool { return t.Type == token.CommentType })
	var o outline
	previous := &token.Token{Position: &token.Position{}}
	for _, t := range tokens {
		switch {
		case t.Type == token.TagType && t.Value != "!!str":
			r.addToken(t, "YAML reads a value that starts with ! as a tag; put the value in quotes")
		case previous.Type != token.LiteralType && previous.Type != token.FoldedType && losesTab(t):
			r.addToken(t, `this value holds a tab; put it in single quotes, or write \t inside double quotes`)
		}
		o.countEmpty(previous, t)
		o.follow(previous, t)
		if excess := o.excess(previous, t); excess != "" {
			r.addToken(t, excess)
			return
		}
		previous = t
	}
}

// losesTab reports whether a scalar holds a tab that the lexer drops or trips over.
func losesTab(t *token.Token) bool {
	if t.Type == token.SingleQuoteType || t.Type == token.InvalidType {
		return false
	}
	for line := range strings.Lines(t.Origin) {
		if strings.Contains(strings.TrimSpace(line), "\t") {
			return true
		}
	}
	return false
}

// outline follows the structure of a file through its tokens.
type outline struct {
	// open holds the lists and maps around a token.
	open             []level
	empties, markers int
}

type level struct {
	// column is where a block's entries start, and 0 inside brackets.
	column  int
	entries int
	isMap   bool
	// valued says that the entry being read in a { } has had its colon.
	valued bool
}

func (o *outline) top() *level {
	if len(o.open) == 0 {
		return &level{column: -1}
	}
	return &o.open[len(o.open)-1]
}

// countEmpty counts a key or dash that t shows to have no value.
func (o *outline) countEmpty(previous, t *token.Token) {
	top := o.top()
	awaited := previous.Type == token.MappingValueType || previous.Type == token.SequenceEntryType || previous.Type == token.MappingKeyType
	endsEntry := t.Type == token.CollectEntryType || t.Type == token.MappingEndType && top.valued
	listUnderKey := top.isMap && t.Type == token.SequenceEntryType && t.Position.Column == top.column
	if top.column == 0 && endsEntry && (awaited || top.isMap && !top.valued) ||
		awaited && t.Position.Line > previous.Position.Line && t.Position.Column <= top.column && !listUnderKey {
		o.empties++
	}
}

func (o *outline) follow(previous, t *token.Token) {
	top := o.top()
	switch inBrackets := top.column == 0; {
	case t.Type == token.DocumentHeaderType || t.Type == token.DocumentEndType:
		o.markers++
	case t.Type == token.SequenceStartType || t.Type == token.MappingStartType:
		o.open = append(o.open, level{isMap: t.Type == token.MappingStartType})
	case inBrackets && (t.Type == token.SequenceEndType || t.Type == token.MappingEndType):
		o.open = o.open[:len(o.open)-1]
	case inBrackets && t.Type == token.CollectEntryType:
		top.entries, top.valued = top.entries+1, false
	case inBrackets && t.Type == token.MappingValueType:
		top.valued = true
	case t.Type == token.SequenceEntryType || t.Type == token.MappingKeyType:
		o.enter(t.Position.Column, t.Type == token.MappingKeyType)
	case t.Type == token.MappingValueType:
		o.enter(previous.Position.Column, true)
	}
}

// enter counts an entry of a block list or map. A list may stand in the same column as its key.
func (o *outline) enter(column int, isMap bool) {
	column = max(column, 1)
	for o.top().column > column || o.top().column == column && isMap && !o.top().isMap {
		o.open = o.open[:len(o.open)-1]
	}
	if o.top().column != column || o.top().isMap != isMap {
		o.open = append(o.open, level{column: column, isMap: isMap})
	}
	o.top().entries++
}

// excess returns the limit that the file has passed at t, if any.
func (o *outline) excess(previous, t *token.Token) string {
	const maxMarkers = 8
	switch {
	case len(o.open) > maxNesting:
		return tooDeep()
	case o.top().isMap && o.top().entries > maxKeys:
		return fmt.Sprintf("a map may have at most %d keys", maxKeys)
	case t.Type == token.MappingValueType && len(previous.Value) > maxKeyLength:
		return fmt.Sprintf("a key may have at most %d bytes", maxKeyLength)
	case o.empties > maxKeys:
		return fmt.Sprintf("at most %d keys and list items may have no value", maxKeys)
	case o.markers > maxMarkers:
		return "the file holds many YAML documents; keep one flow in each file"
	case t.Type == token.TagType && previous.Type == token.TagType:
		return "a value may have one tag"
	}
	return ""
}

func tooDeep() string { return fmt.Sprintf("lists and maps may nest at most %d deep", maxNesting) }
