package flow

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"
	"unicode"
)

// Parse reads and validates a flow file. Its error is Problems, each with its
// place in the file. Name defaults to the file's stem; the caller sets Dir.
func Parse(file string, data []byte, checks ...Check) (*Flow, error) {
	doc := newDocument(file, data)
	if doc.root == nil {
		return nil, doc.err()
	}
	f := &Flow{}
	flowShape().read(&reader{report: &doc.report}, doc.root, f)
	f.Name = cmp.Or(f.Name, nameOfFile(file))
	if doc.root.kind == mapNode {
		for _, fault := range f.faults(checks) {
			doc.place(fault)
		}
	}
	if err := doc.err(); err != nil {
		return nil, err
	}
	return f, nil
}

// ParseSteps reads a list of steps, or a map with only the key steps. It checks
// their keys and types; Flow.Validate checks the rest, once they are part of a flow.
func ParseSteps(file string, data []byte) ([]Step, error) {
	doc := newDocument(file, data)
	if doc.root == nil {
		return nil, doc.err()
	}
	list := doc.root
	if len(list.entries) == 1 && list.entries[0].key.text == "steps" {
		list = list.entries[0].value
	}
	var steps []Step
	stepsShape().read(&reader{report: &doc.report}, list, &steps)
	if err := doc.err(); err != nil {
		return nil, err
	}
	return steps, nil
}

// nameOfFile turns a file's stem into a valid name.
func nameOfFile(file string) string {
	stem := strings.ToValidUTF8(strings.TrimSuffix(filepath.Base(file), filepath.Ext(file)), "_")
	stem = strings.Join(strings.FieldsFunc(stem, func(r rune) bool { return breaksLine(r) || r == '{' }), " ")
	return cmp.Or(fmt.Sprintf("%.*s", maxNameLength, strings.TrimLeftFunc(stem, func(r rune) bool { return r == '.' || unicode.IsSpace(r) })), "flow")
}
