package flow

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// lineWidth is how long a list may be and still go on one line.
const lineWidth = 80

// YAML returns a flow file that parses to an equal flow. Dir is not part of it.
func (f *Flow) YAML() ([]byte, error) {
	var w writer
	w.block(flowShape().write(f), "", "")
	if w.notUTF8 {
		return nil, errors.New("the flow holds text that is not UTF-8, which a flow file cannot")
	}
	return []byte(w.String()), nil
}

// writer prints nodes. The YAML library's encoder leaves unquoted some text that
// its own parser then reads differently.
type writer struct {
	strings.Builder
	notUTF8 bool
}

// block writes a list or map an entry a line. The first line starts with first, and the rest with indent.
func (w *writer) block(n *node, first, indent string) {
	for _, e := range n.entries {
		key := e.key.text
		if !e.key.plain {
			key = w.scalar(e.key, false)
		}
		w.WriteString(first + key + ":")
		if line, ok := w.line(e.value, indent); ok {
			w.WriteString(" " + line + "\n")
		} else {
			w.WriteString("\n")
			w.block(e.value, indent+"  ", indent+"  ")
		}
		first = indent
	}
	for _, item := range n.items {
		if line, ok := w.line(item, indent); ok {
			w.WriteString(first + "- " + line + "\n")
		} else {
			w.block(item, first+"- ", indent+"  ")
		}
		first = indent
	}
}

// line returns a value that can start on the line of its key or dash.
func (w *writer) line(n *node, indent string) (string, bool) {
	switch n.kind {
	case mapNode:
		return "{}", len(n.entries) == 0
	case listNode:
		words := make([]string, len(n.items))
		for i, item := range n.items {
			if item.kind > scalarNode {
				return "", false
			}
			words[i] = w.scalar(item, true)
		}
		line := "[" + strings.Join(words, ", ") + "]"
		return line, len(line) <= lineWidth
	default:
		if block, ok := literalBlock(n.text, indent+"  "); ok {
			return block, true
		}
		return w.scalar(n, false), true
	}
}

// literalBlock writes a script of several lines as it is, if a | block can hold it exactly.
func literalBlock(text, indent string) (string, bool) {
	body, endsLine := strings.CutSuffix(text, "\n")
	lines := strings.Split(body, "\n")
	if len(lines) < 2 || lines[0] == "" || lines[0][0] == ' ' || lines[len(lines)-1] == "" ||
		slices.ContainsFunc(lines, func(line string) bool { return !isPrintable(line) || strings.HasSuffix(line, " ") }) {
		return "", false
	}
	for i, line := range lines {
		if line != "" {
			lines[i] = indent + line
		}
	}
	header := "|-\n"
	if endsLine {
		header = "|\n"
	}
	return header + strings.Join(lines, "\n"), true
}

func (w *writer) scalar(n *node, inBrackets bool) string {
	w.notUTF8 = w.notUTF8 || !utf8.ValidString(n.text)
	if n.plain || n.kind == nullNode || canBePlain(n.text) && (!inBrackets || !strings.ContainsAny(n.text, ",[]{}?")) {
		return n.text
	}
	return quote(n.text)
}

// canBePlain reports whether every YAML reader takes text without quotes as that text.
func canBePlain(text string) bool {
	first, _ := utf8.DecodeRuneInString(strings.TrimPrefix(text, "./"))
	return (unicode.IsLetter(first) || first == '/' || first == '$') && isPrintable(text) &&
		!strings.Contains(text+" ", ": ") && !strings.Contains(text, " #") && !strings.HasSuffix(text, " ") && !strings.Contains(text, "<<") &&
		!slices.Contains([]string{"true", "false", "yes", "no", "on", "off", "y", "n", "null"}, strings.ToLower(text))
}

func isPrintable(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) })
}

// quote prefers single quotes, inside which a shell line reads as it is.
func quote(text string) string {
	if isPrintable(text) && !strings.Contains(text, "'") {
		return "'" + text + "'"
	}
	return strconv.Quote(text) // Go's escapes are all YAML's too.
}
