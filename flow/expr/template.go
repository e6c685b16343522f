package expr

import (
	"errors"
	"fmt"
	"strings"
)

const (
	opening = "${{"
	closing = "}}"
)

// segment is a run of plain text in a template, or one of its expressions.
type segment struct {
	text         string
	isExpression bool
	// offset counts the template's characters before text.
	offset int
}

// IsTemplate reports whether text holds a ${{ }}.
func IsTemplate(text string) bool { return strings.Contains(text, opening) }

func splitTemplate(template string) ([]segment, error) {
	var segments []segment
	text, plain := []rune(template), 0
	for i := 0; i < len(text); i++ {
		if text[i] != '$' || runeAt(text, i+1) != '{' || runeAt(text, i+2) != '{' {
			continue
		}
		start := i + len(opening)
		end := expressionEnd(text, start)
		if end < 0 {
			return nil, &Error{Source: template, Offset: i, Message: "${{ has no closing }}, or a quote inside it is not closed"}
		}
		if plain < i {
			segments = append(segments, segment{text: string(text[plain:i])})
		}
		segments = append(segments, segment{text: string(text[start:end]), isExpression: true, offset: start})
		plain = end + len(closing)
		i = plain - 1
	}
	if plain < len(text) {
		segments = append(segments, segment{text: string(text[plain:])})
	}
	return segments, nil
}

// expressionEnd finds the }} that is outside every string and map, or returns -1.
func expressionEnd(text []rune, start int) int {
	depth := 0
	for i := start; i < len(text); i++ {
		switch {
		case isQuote(text[i]):
			i = stringEnd(text, i) - 1
		case text[i] == '{':
			depth++
		case text[i] == '}' && depth > 0:
			depth--
		case text[i] == '}' && runeAt(text, i+1) == '}':
			return i
		}
	}
	return -1
}

// within moves an error from a segment's expression to its template.
func (s segment) within(template string, err error) error {
	if fault, ok := errors.AsType[*Error](err); ok {
		return &Error{Source: template, Offset: s.offset + fault.Offset, Message: fault.Message}
	}
	return err
}

// Unwrap returns the expression inside text that is exactly one ${{ }}, and any other text as it is.
func Unwrap(text string) string {
	if segments, _ := splitTemplate(strings.TrimSpace(text)); len(segments) == 1 && segments[0].isExpression {
		return strings.TrimSpace(segments[0].text)
	}
	return text
}

// TemplateReferences checks a template and lists the names in it. Its error is an *Error.
func TemplateReferences(template string) ([]Reference, error) {
	if !IsTemplate(template) {
		return nil, nil
	}
	segments, err := templates.get(template, splitTemplate)
	if err != nil {
		return nil, err
	}
	var all []Reference
	for _, s := range segments {
		if !s.isExpression {
			continue
		}
		references, err := References(s.text)
		if err != nil {
			return nil, s.within(template, err)
		}
		for _, reference := range references {
			reference.Offset += s.offset
			all = append(all, reference)
		}
	}
	return all, nil
}

// evalTemplate returns the value of each segment. They share one limit on work.
func evalTemplate(template string, scope *Scope) ([]Value, error) {
	if !IsTemplate(template) {
		return []Value{Text(template)}, nil
	}
	segments, err := templates.get(template, splitTemplate)
	if err != nil {
		return nil, err
	}
	e := &evaluator{scope: scope}
	values := make([]Value, len(segments))
	for i, s := range segments {
		if !s.isExpression {
			values[i] = Text(s.text)
			continue
		}
		if values[i], err = e.run(s.text); err != nil {
			return nil, s.within(template, err)
		}
		if e.spend(values[i]); values[i].IsZero() {
			return nil, &Error{Source: template, Offset: s.offset, Message: "the expression gives nil; add a default with ??"}
		}
	}
	return values, nil
}

// Substitute returns the value of a template that is exactly one ${{ }}, and the text of any other.
func Substitute(template string, scope *Scope) (Value, error) {
	values, err := evalTemplate(template, scope)
	if err != nil {
		return Value{}, err
	}
	if len(values) == 1 {
		return values[0], nil
	}
	var text strings.Builder
	for _, value := range values {
		text.WriteString(value.String())
	}
	return Text(text.String()), nil
}

// Fill replaces each ${{ }} in a template with its value. Lists and maps are written as JSON.
func Fill(template string, scope *Scope) (string, error) {
	value, err := Substitute(template, scope)
	return value.String(), err
}

// Paths fills a template that names paths. A list in it gives one path for each item.
func Paths(template string, scope *Scope) ([]string, error) {
	values, err := evalTemplate(template, scope)
	if err != nil {
		return nil, err
	}
	paths := []string{""}
	for _, value := range values {
		if paths, err = extend(paths, value); err != nil {
			return nil, &Error{Source: template, Message: err.Error()}
		}
	}
	for _, path := range paths {
		if path == "" {
			return nil, &Error{Source: template, Message: "the path is empty"}
		}
	}
	return paths, nil
}

// extend returns each path followed by each item of value.
func extend(paths []string, value Value) ([]string, error) {
	endings, err := texts(value.Flatten())
	if err != nil {
		return nil, fmt.Errorf("%w, so it cannot be part of a path", err)
	}
	longer, size := make([]string, 0, len(paths)), 0
	for _, path := range paths {
		for _, ending := range endings {
			if size += len(path) + len(ending); len(longer) == MaxItems || tooLong(1, size) {
				return nil, errors.New("this gives too many paths; use a glob or a folder")
			}
			longer = append(longer, path+ending)
		}
	}
	return longer, nil
}
