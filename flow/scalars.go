package flow

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/jobflow/jobflow/flow/expr"
	"github.com/jobflow/jobflow/flow/suggest"
	"github.com/jobflow/jobflow/flow/timetext"
)

// scalar is a value that parse reads from one word; what says which words it takes.
func scalar[T comparable](what string, described schema, parse func(string) (T, bool), format func(T) string) shape[T] {
	return shape[T]{
		read: func(r *reader, n *node, into *T) {
			if value, ok := parse(n.text); ok && n.kind == scalarNode {
				*into = value
			} else {
				r.want(n, what)
			}
		},
		write: func(from *T) *node {
			var zero T
			return plainNode(format(*from), *from == zero)
		},
		schema: described,
	}
}

// verbatim is any scalar as it was typed, even null or nothing.
func verbatim() shape[string] {
	return shape[string]{
		read: func(r *reader, n *node, into *string) {
			switch {
			case n.kind > scalarNode:
				r.want(n, `text (in quotes, if it starts with [ or { or holds ": ")`)
			case !utf8.ValidString(n.text):
				r.want(n, "UTF-8 text")
			default:
				*into = n.text
			}
		},
		write:  func(from *string) *node { return textNode(*from) },
		schema: schema{Type: []string{"string", "number", "boolean", "null"}},
	}
}

// checked is text about which complain has nothing to say.
func checked(s shape[string], complain func(text string) string) shape[string] {
	read := s.read
	s.read = func(r *reader, n *node, into *string) {
		before := len(r.problems)
		if read(r, n, into); len(r.problems) > before {
			return
		}
		if complaint := complain(*into); complaint != "" {
			r.fail(n, "%s: %s", r.key(), complaint)
		}
	}
	return s
}

// template is text that is not empty, and may hold ${{ }}.
func template() shape[string] {
	s := verbatim()
	read := s.read
	s.read = func(r *reader, n *node, into *string) {
		if n.kind == nullNode || n.kind == scalarNode && strings.TrimSpace(n.text) == "" {
			r.want(n, "a value")
			return
		}
		read(r, n, into)
	}
	s.schema = schema{Type: []string{"string", "number", "boolean"}}
	return s
}

// fixed is text in which nothing would fill in a ${{ }}.
func fixed(s shape[string]) shape[string] {
	return checked(s, func(text string) string {
		if expr.IsTemplate(text) {
			return "${{ }} does not work here"
		}
		return ""
	})
}

func text() shape[string] { return fixed(template()) }

// expression is a bare expression, or one inside ${{ }}.
func expression() shape[string] {
	s := template()
	read := s.read
	s.read = func(r *reader, n *node, into *string) {
		read(r, n, into)
		*into = cmp.Or(expr.Unwrap(*into), *into)
	}
	return s
}

// identifier is a name made of letters, digits and the characters of others.
func identifier(others string, longest int) shape[string] {
	s := checked(template(), func(name string) string {
		if madeOf(name, others) && len(name) <= longest && strings.Trim(name, ".") != "" {
			return ""
		}
		return fmt.Sprintf("%.110q is not a valid name; use at most %d letters, digits, %s",
			name, longest, strings.Join(strings.Split(others, ""), " and "))
	})
	s.schema.Pattern = fmt.Sprintf("^[A-Za-z0-9%s]{1,%d}$", others, longest)
	return s
}

func name() shape[string] { return identifier("_-", maxNameLength) }

// title is a flow's own name, which no path or expression has to spell.
func title() shape[string] {
	return checked(text(), func(title string) string {
		switch {
		case strings.ContainsFunc(title, breaksLine) || utf8.RuneCountInString(title) > maxNameLength:
			return fmt.Sprintf("%.110q is not a valid name; use one line of at most %d characters", title, maxNameLength)
		case strings.Trim(title, ".") == "":
			// A URL could not hold it.
			return fmt.Sprintf("%q is not a valid name; use more than dots", title)
		}
		return ""
	})
}

func breaksLine(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp) }

// poolName admits dots, as in Hadoop's root.etl.
func poolName() shape[string] { return identifier("_.-", maxNameLength) }

func variableName() shape[string] {
	s := checked(template(), func(name string) string {
		if madeOf(name, "_") && (name[0] < '0' || name[0] > '9') {
			return ""
		}
		return fmt.Sprintf("%.60q cannot name an environment variable; use letters, digits and _, with no digit first", name)
	})
	s.schema.Pattern = "^[A-Za-z_][A-Za-z0-9_]*$"
	return s
}

func choice[T ~string](choices ...T) shape[T] {
	words := make([]string, len(choices))
	for i, c := range choices {
		words[i] = string(c)
	}
	return shape[T]{
		read: func(r *reader, n *node, into *T) {
			if word := strings.ToLower(n.text); slices.Contains(words, word) {
				*into = T(word)
				// Only a file's letter case is forgiven, since a Go value is used as it is.
				if word == n.text || n.line > 0 {
					return
				}
			}
			r.want(n, "one of "+suggest.List(words))
		},
		write:  func(from *T) *node { return textNode(string(*from)) },
		schema: schema{Enum: words},
	}
}

func wholeNumber(least, most int) shape[int] {
	what := fmt.Sprintf("a whole number from %d to %d", least, most)
	if most == math.MaxInt32 {
		what = fmt.Sprintf("a whole number, %d or more", least)
	}
	return scalar(what, schema{Type: []string{"integer"}, Minimum: &least, Maximum: &most}, func(word string) (int, bool) {
		n, err := strconv.Atoi(strings.ReplaceAll(word, "_", ""))
		return n, err == nil && least <= n && n <= most
	}, strconv.Itoa)
}

func atLeast(least int) shape[int] { return wholeNumber(least, math.MaxInt32) }

func weight() shape[float64] {
	return scalar("a number above 0", schema{Type: []string{"number"}, Above: new(0)}, func(word string) (float64, bool) {
		f, err := strconv.ParseFloat(word, 64)
		return f, err == nil && f > 0 && !math.IsInf(f, 0)
	}, func(f float64) string { return strconv.FormatFloat(f, 'f', -1, 64) })
}

func boolean() shape[bool] {
	return scalar("true or false", schema{Type: []string{"boolean"}}, func(word string) (bool, bool) {
		i := slices.Index([]string{"false", "true", "no", "yes", "off", "on"}, strings.ToLower(word))
		return i%2 == 1, i >= 0
	}, strconv.FormatBool)
}

func duration() shape[time.Duration] {
	return scalar("a duration such as 90s, 15m, 2h or 7d", schema{Type: []string{"string"}}, func(word string) (time.Duration, bool) {
		d, err := timetext.ParseDuration(word)
		return d, err == nil && d > 0
	}, timetext.FormatDuration)
}

const sizePrefixes = "KMGT"

func size() shape[int64] {
	return scalar("a size such as 4096, 64MB or 1GiB", schema{Type: []string{"string", "integer"}}, parseSize, formatSize)
}

// parseSize takes every unit as a power of 1024, as Hadoop does.
func parseSize(word string) (int64, bool) {
	word = strings.ToUpper(word)
	digits, shift := strings.TrimSuffix(word, "B"), 0
	for i, prefix := range strings.Split(sizePrefixes, "") {
		if before, unit, _ := strings.Cut(word, prefix); before != word && (unit == "" || unit == "B" || unit == "IB") {
			digits, shift = before, 10*(i+1)
		}
	}
	digits = strings.TrimSpace(digits)
	if n, err := strconv.ParseInt(digits, 10, 64); err == nil {
		return n << shift, n > 0 && n <= math.MaxInt64>>shift
	}
	f, err := strconv.ParseFloat(digits, 64)
	bytes := math.Ldexp(f, shift)
	return int64(bytes), err == nil && shift > 0 && bytes >= 1 && bytes < math.MaxInt64
}

func formatSize(bytes int64) string {
	unit := ""
	for _, prefix := range sizePrefixes {
		if bytes%1024 == 0 {
			bytes, unit = bytes/1024, string(prefix)+"iB"
		}
	}
	return strconv.FormatInt(bytes, 10) + unit
}
