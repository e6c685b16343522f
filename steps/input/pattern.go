package input

import (
	"fmt"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/jobflow/jobflow/infra"
)

const (
	wildcards = "*?[{"
	special   = wildcards + `]}\`

	// Wildcards skip the names that start with these: for input as Hadoop does, else as a shell does.
	hiddenInput = "_."
	hiddenFile  = "."

	maxAlternatives = 10_000
)

// Escape returns the pattern that matches a location and nothing else.
func Escape(location string) string {
	var pattern strings.Builder
	for _, c := range []byte(location) {
		if strings.IndexByte(special, c) >= 0 {
			pattern.WriteByte('\\')
		}
		pattern.WriteByte(c)
	}
	return pattern.String()
}

func unescape(pattern string) string {
	var location strings.Builder
	for i := 0; i < len(pattern); i++ {
		if pattern[i] == '\\' && i+1 < len(pattern) && strings.IndexByte(special, pattern[i+1]) >= 0 {
			i++
		}
		location.WriteByte(pattern[i])
	}
	return location.String()
}

// indexUnescaped returns the position of the first of chars that has no backslash, or -1.
func indexUnescaped(pattern, chars string) int {
	for i := 0; i < len(pattern); i++ {
		if pattern[i] == '\\' {
			i++
		} else if strings.IndexByte(chars, pattern[i]) >= 0 {
			return i
		}
	}
	return -1
}

// IsGlob reports whether a pattern has a wildcard.
func IsGlob(pattern string) bool { return indexUnescaped(pattern, wildcards) >= 0 }

// Base returns the location of the folder that holds all of a glob's matches. For
// a pattern with no wildcard it is the location that the pattern names.
func Base(pattern string) string {
	base, _ := splitGlob(pattern)
	return base
}

func splitGlob(pattern string) (base, rest string) {
	wildcard := indexUnescaped(pattern, wildcards)
	if wildcard < 0 {
		return unescape(pattern), ""
	}
	slash := strings.LastIndexByte(pattern[:wildcard], '/')
	return unescape(pattern[:max(slash, 1)]), pattern[slash+1:]
}

// alternatives expands the braces that hold a slash, so that a pattern can be matched a name at a time.
func alternatives(pattern string) ([]string, error) {
	var expanded []string
	for pending := []string{pattern}; len(pending) > 0; pending = pending[1:] {
		before, choices, after := cutBraces(pending[0])
		if choices == nil {
			expanded = append(expanded, pending[0])
		}
		for _, choice := range choices {
			pending = append(pending, before+choice+after)
		}
		if len(pending)+len(expanded) > maxAlternatives {
			return nil, fmt.Errorf("the braces in %s give more than %d paths", pattern, maxAlternatives)
		}
	}
	return expanded, nil
}

// cutBraces takes apart the first outermost braces that hold a slash.
func cutBraces(pattern string) (before string, choices []string, after string) {
	depth, open, start := 0, 0, 0
	for at := 0; ; at++ {
		next := indexUnescaped(pattern[at:], "{,}")
		if next < 0 {
			return pattern, nil, ""
		}
		switch at += next; {
		case pattern[at] == '{':
			if depth++; depth == 1 {
				open, start, choices = at, at+1, nil
			}
		case depth == 1:
			choices, start = append(choices, pattern[start:at]), at+1
			if pattern[at] == '}' {
				if depth = 0; strings.Contains(pattern[open:at], "/") {
					return pattern[:open], choices, pattern[at+1:]
				}
			}
		case pattern[at] == '}' && depth > 0:
			depth--
		}
	}
}

// parent returns the folder that holds a location. A bucket and / are their own.
func parent(location string) string {
	if _, key := infra.SplitRemote(location); infra.IsRemote(location) && key == "" {
		return location
	}
	return location[:max(strings.LastIndexByte(location, '/'), 1)]
}

func relative(folder, location string) string {
	return strings.TrimPrefix(strings.TrimPrefix(location, folder), "/")
}

func isHidden(name, hidden string) bool { return name != "" && strings.IndexByte(hidden, name[0]) >= 0 }

func hasHiddenPart(name, hidden string) bool {
	for part := range strings.SplitSeq(name, "/") {
		if isHidden(part, hidden) {
			return true
		}
	}
	return false
}

// exclusions holds the globs of Query.Exclude.
type exclusions struct{ names, locations []string }

func newExclusions(patterns []string) (exclusions, error) {
	var e exclusions
	for _, pattern := range patterns {
		switch {
		case !doublestar.ValidatePattern(pattern):
			return e, fmt.Errorf("exclude %w", malformed(pattern))
		case strings.Contains(pattern, "/"):
			e.locations = append(e.locations, pattern, pattern+"/**")
		default:
			e.names = append(e.names, pattern)
		}
	}
	return e, nil
}

// match takes a location, and the part of it below the input's own folder.
func (e exclusions) match(location, below string) bool {
	matches := func(patterns []string, text string) bool {
		return slices.ContainsFunc(patterns, func(p string) bool { return p == text || doublestar.MatchUnvalidated(p, text) })
	}
	for name := range strings.SplitSeq(below, "/") {
		if matches(e.names, name) {
			return true
		}
	}
	return matches(e.locations, location)
}

func malformed(pattern string) error {
	return fmt.Errorf(`%s is not a well-formed glob: close each [ and {, or write \[ and \{ for the characters themselves`, pattern)
}
