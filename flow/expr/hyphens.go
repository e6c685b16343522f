package expr

import (
	"slices"
	"unicode"
)

// maskNames lets expr-lang read names such as steps.my-step and params.start-date.
// It returns the source with each one replaced by underscores, which keeps every
// position, and the names by their offsets.
func maskNames(source string) (string, map[int]string) {
	text, names := []rune(source), map[int]string{}
	for i := 0; i < len(text); {
		switch {
		case isQuote(text[i]):
			i = stringEnd(text, i)
		case text[i] == '#' || isWordRune(text[i]) && !unicode.IsDigit(text[i]):
			i = maskPath(text, i, names)
		default:
			i++
		}
	}
	return string(text), names
}

// maskPath masks the dotted path that starts at start, and returns its end.
func maskPath(text []rune, start int, names map[int]string) int {
	end := wordEnd(text, start+1)
	isStep := string(text[start:end]) == "steps"
	for runeAt(text, end) == '.' && isWordRune(runeAt(text, end+1)) {
		from := end + 1
		end = wordEnd(text, from)
		for runeAt(text, end) == '-' && (isStep || continuesName(text, end+1)) {
			end = wordEnd(text, end+1)
		}
		names[from] = string(text[from:end])
		for i := from; i < end; i++ {
			text[i] = '_'
		}
		isStep = false
	}
	return end
}

// continuesName tells params.start-date from params.n-1, params.a-params.b and run.time-duration("1h").
func continuesName(text []rune, start int) bool {
	end := wordEnd(text, start)
	next := runeAt(text, end)
	startsPath := (next == '.' || next == '[') && slices.Contains(rootNames(), string(text[start:end]))
	return unicode.IsLetter(runeAt(text, start)) && next != '(' && !startsPath
}

func runeAt(text []rune, i int) rune {
	if i < len(text) {
		return text[i]
	}
	return 0
}

func isWordRune(r rune) bool { return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) }

func wordEnd(text []rune, i int) int {
	for isWordRune(runeAt(text, i)) {
		i++
	}
	return i
}

func isQuote(r rune) bool { return r == '"' || r == '\'' || r == '`' }

// stringEnd returns the offset after the string literal that opens at start.
func stringEnd(text []rune, start int) int {
	for i := start + 1; i < len(text); i++ {
		if text[i] == text[start] {
			return i + 1
		}
		if text[i] == '\\' && text[start] != '`' {
			i++
		}
	}
	return len(text)
}
