package flow

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"

	"github.com/jobflow/jobflow/flow/expr"
)

// parseYAML returns the body of a file's one document, or reports why there is none.
func (r *report) parseYAML(data []byte) ast.Node {
	text, ok := r.decodeText(data)
	if !ok {
		return nil
	}
	// The lexer misreads a last line that has no end.
	tokens := lexer.Tokenize(strings.TrimSuffix(text, "\n") + "\n")
	if r.checkTokens(tokens); len(r.problems) > 0 {
		return nil
	}
	file, err := parser.Parse(tokens, 0, parser.AllowDuplicateMapKey())
	if err != nil {
		r.addSyntaxError(err)
		return nil
	}
	var body ast.Node
	for _, doc := range file.Docs {
		switch {
		case doc.Body == nil || doc.Body.Type() == ast.DirectiveType:
		case body == nil:
			body = doc.Body
		default:
			r.addToken(doc.Body.GetToken(), "a second YAML document starts here; keep one flow in each file")
		}
	}
	if body == nil {
		r.add(1, 1, nil, "the file is empty")
	}
	return body
}

func (r *report) decodeText(data []byte) (string, bool) {
	if len(data) > MaxFileSize {
		r.add(1, 1, nil, fmt.Sprintf("the file is larger than %d MiB; keep long lists in a file of their own, with each: {lines: PATH}", MaxFileSize>>20))
		return "", false
	}
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(string(data), "\ufeff"))
	r.lines = strings.Split(text, "\n")
	for i, line := range r.lines {
		if strings.Contains(line, "\x00") {
			r.add(i+1, 1, nil, "the file is UTF-16 or not text; save it as UTF-8")
			return "", false
		}
		if !utf8.ValidString(line) {
			r.add(i+1, 1, nil, "this line is not UTF-8; save the file as UTF-8")
			return "", false
		}
	}
	return text, true
}

func (r *report) addToken(t *token.Token, message string) {
	r.add(t.Position.Line, max(1, t.Position.Column), nil, message)
}

func (r *report) addSyntaxError(err error) {
	located, ok := errors.AsType[yaml.Error](err)
	if !ok || located.GetToken() == nil {
		r.add(1, 1, nil, "invalid YAML: "+err.Error())
		return
	}
	t := located.GetToken()
	line := r.lines[min(max(t.Position.Line, 1), len(r.lines))-1]
	if indent := line[:len(line)-len(strings.TrimLeft(line, " \t"))]; strings.Contains(indent, "\t") {
		r.addToken(t, "this line is indented with a tab; YAML indents with spaces")
		return
	}
	r.addToken(t, fmt.Sprintf("invalid YAML: %s; %s", located.GetMessage(), syntaxHint(line)))
}

// syntaxHint guesses from the line at fault what its writer should change.
func syntaxHint(line string) string {
	_, value, _ := strings.Cut(line, ": ")
	value = strings.TrimSpace(value)
	switch {
	case strings.IndexAny(value, "[{") == 0 && expr.IsTemplate(value):
		return `inside [ ] or { }, put each value with ${{ }} in quotes`
	case strings.IndexAny(value, "*@%&`") == 0:
		return fmt.Sprintf("put a value that starts with %c in quotes", value[0])
	case strings.IndexAny(value, `"'[{`) == 0 || strings.Contains(value, ": "):
		return `close each quote and bracket; a value that holds ": ", or only starts with a quote or bracket, goes in quotes as a whole or in a | block`
	}
	return "check the indentation, and that each key ends in a colon and a space"
}
