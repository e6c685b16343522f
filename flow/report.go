package flow

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// fault is a problem that does not have its position yet.
type fault struct {
	Problem
	// expression, if the fault is in one, has offset characters before the fault.
	expression string
	offset     int
}

// report collects problems and gives them their positions.
type report struct {
	file     string
	lines    []string
	problems Problems
}

func (r *report) full() bool { return len(r.problems) >= maxProblems }

func (r *report) add(line, column int, path []string, message string) {
	if !r.full() {
		r.problems = append(r.problems, Problem{Path: slices.Clone(path), File: r.file, Line: line, Column: column, Message: message})
	}
}

func (r *report) addAt(n *node, path []string, message string) {
	column := n.column
	if n.plain && n.text != "" {
		// The YAML lexer's columns drift with tabs and trailing spaces.
		column = cmp.Or(r.find(n.line, n.column, n.text), column)
	}
	r.add(n.line, column, path, message)
}

// find returns the column closest to near at which text starts on a line, or 0.
func (r *report) find(line, near int, text string) int {
	if line < 1 || line > len(r.lines) {
		return 0
	}
	best, column := 0, 0
	for i := range r.lines[line-1] {
		column++
		if best > 0 && column-near >= near-best {
			break
		}
		if strings.HasPrefix(r.lines[line-1][i:], text) {
			best = column
		}
	}
	return best
}

// oddSpace points out the first space of another kind that may have caused the problems:
// one on a faulty line, or where YAML wants a plain one. Text copied from web pages has them.
func (r *report) oddSpace() Problems {
	faulty := map[int]bool{}
	for _, problem := range r.problems {
		faulty[problem.Line] = true
	}
	for i, line := range r.lines {
		at := strings.IndexFunc(line, func(c rune) bool { return c != ' ' && unicode.Is(unicode.Zs, c) })
		if at < 0 {
			continue
		}
		lead := strings.TrimLeft(line[:at], " -")
		if afterKey := strings.HasSuffix(lead, ":") && !strings.Contains(lead, " "); lead == "" || afterKey || faulty[i+1] {
			space, _ := utf8.DecodeRuneInString(line[at:])
			message := fmt.Sprintf("this is a no-break space or the like (%U), which YAML reads as a letter; replace each with an ordinary space", space)
			return Problems{{File: r.file, Line: i + 1, Column: utf8.RuneCountInString(line[:at]) + 1, Message: message}}
		}
	}
	return nil
}

// err returns the problems in the order of the file, or nil.
func (r *report) err() error {
	if len(r.problems) == 0 {
		return nil
	}
	problems := slices.Concat(r.oddSpace(), r.problems)
	slices.SortStableFunc(problems, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column))
	})
	// An alias repeats the faults of its anchor.
	problems = slices.CompactFunc(problems, func(a, b Problem) bool { return a.String() == b.String() })
	if r.full() {
		last := problems[len(problems)-1]
		last.Path, last.Message = nil, fmt.Sprintf("stopped after %d problems", maxProblems)
		problems = append(problems, last)
	}
	return problems
}

// place reports a fault at the key that its path leads to, unless it only follows from one reported already.
func (d *document) place(f fault) {
	value, place := d.root, d.root
	for _, name := range f.Path {
		child, childPlace := value.child(name)
		if child == nil {
			break
		}
		value, place = child, childPlace
	}
	if value.faulty || d.full() {
		return
	}
	if f.expression != "" {
		if column := d.find(value.line, value.column, f.expression); column > 0 {
			if value.plain && cutByComment(d.lines[value.line-1], f.expression) {
				f.Message = `YAML took " #" for the start of a comment; put the whole value in quotes`
			}
			d.add(value.line, column+min(f.offset, utf8.RuneCountInString(f.expression)), f.Path, f.Message)
			return
		}
		place = value
	}
	d.addAt(place, f.Path, f.Message)
}

// cutByComment reports whether an expression lost its end to a # that meant the current element.
func cutByComment(line, expression string) bool {
	return strings.Contains(line, expression+" #") && strings.Count(expression, "(") > strings.Count(expression, ")")
}
