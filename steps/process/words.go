package process

import (
	"path"
	"slices"
	"strings"

	"github.com/jobflow/jobflow/flow"
)

// token is a word of a shell line, or one of its operator characters.
type token struct {
	text     string
	operator bool
	// literal is set for a word that means its text whatever the shell's state.
	literal bool
}

const operators = "|&;()<>\n"

func isPlain(c byte) bool {
	return c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z' || c >= '0' && c <= '9' || strings.IndexByte("_-./,:=+@", c) >= 0
}

// tokenize reads enough of the shell's syntax to find the words that are certain.
func tokenize(line string) []token {
	var tokens []token
	for line != "" {
		switch c := line[0]; {
		case c == ' ' || c == '\t':
			line = line[1:]
		case c == '#':
			line = line[strings.IndexByte(line+"\n", '\n'):]
		case strings.IndexByte(operators, c) >= 0:
			tokens, line = append(tokens, token{text: line[:1], operator: true}), line[1:]
		default:
			var word token
			word, line = cutWord(line)
			tokens = append(tokens, word)
		}
	}
	return tokens
}

func cutWord(line string) (word token, rest string) {
	var text strings.Builder
	literal := true
	for line != "" && strings.IndexByte(" \t"+operators, line[0]) < 0 {
		switch c := line[0]; c {
		case '\'', '"':
			quoted, after, closed := strings.Cut(line[1:], line[:1])
			literal = literal && closed && (c == '\'' || !strings.ContainsAny(quoted, "$`\\"))
			text.WriteString(quoted)
			line = after
		case '\\':
			literal, line = false, line[min(2, len(line)):]
		default:
			literal = literal && isPlain(c)
			text.WriteByte(c)
			line = line[1:]
		}
	}
	return token{text: text.String(), literal: literal}, line
}

// plainWords returns the words of a line that needs no shell to take it apart, or nil.
func plainWords(line string) []string {
	var words []string
	for _, t := range tokenize(strings.TrimRight(line, "\n")) {
		if !t.literal {
			return nil
		}
		words = append(words, t.text)
	}
	return words
}

// call is one program that a command starts, with the arguments that are certain.
type call struct {
	words []string
	// first is set in the first pipeline, before which nothing can have made a file or changed folder.
	first bool
}

// calls lists the programs that a command starts, as far as its text tells.
func calls(command flow.Command) []call {
	if len(command.Args) > 0 {
		return []call{{words: command.Args, first: true}}
	}
	var found []call
	tokens, first := tokenize(strings.TrimSpace(command.Shell)), true
	for len(tokens) > 0 {
		end := slices.IndexFunc(tokens, func(t token) bool { return t.operator && t.text != "<" && t.text != ">" })
		if end < 0 {
			end = len(tokens)
		}
		if words := leadingWords(tokens[:end]); len(words) > 0 {
			found = append(found, call{words, first})
		}
		// After a word that was not understood, what looks like a pipe may be quoted.
		understood := !slices.ContainsFunc(tokens[:end], func(t token) bool { return !t.literal })
		first = first && understood && end > 0 && end < len(tokens) && tokens[end].text == "|"
		tokens = tokens[min(end+1, len(tokens)):]
	}
	return found
}

// leadingWords returns the literal words that start a simple command, less its assignments.
func leadingWords(tokens []token) []string {
	var words []string
	for _, t := range tokens {
		if len(words) == 0 && strings.Contains(t.text, "=") {
			continue
		}
		if !t.literal {
			break
		}
		words = append(words, t.text)
	}
	return words
}

// script returns the file that the call gives to an interpreter, or "".
func (c call) script() string {
	args := c.words[1:]
	switch strings.TrimRight(path.Base(c.words[0]), "0123456789.") {
	case "awk", "gawk", "mawk", "nawk", "sed", "jq", "grep":
		return valueOf(args, "-f")
	case "java":
		return valueOf(args, "-jar")
	case "python", "pypy":
		return operand(args, "uBOEsSIq")
	case "sh", "bash", "dash", "ksh", "zsh":
		return operand(args, "eux")
	case "perl", "ruby":
		return operand(args, "wnpla")
	case "node", "php", "Rscript", "lua", "julia":
		return operand(args, "")
	}
	return ""
}

func valueOf(args []string, option string) string {
	if i := slices.Index(args, option); i >= 0 && i+1 < len(args) {
		return args[i+1]
	}
	return ""
}

// operand returns the first argument after options made of the given letters, which take no value.
func operand(args []string, letters string) string {
	for _, arg := range args {
		flags, isOption := strings.CutPrefix(arg, "-")
		if !isOption {
			return arg
		}
		if flags == "" || strings.Trim(flags, letters) != "" {
			break
		}
	}
	return ""
}
