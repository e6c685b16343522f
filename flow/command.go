package flow

import (
	"slices"
	"strings"
)

// String shows a command as it could be typed into a shell.
func (c Command) String() string {
	if len(c.Args) == 0 {
		return c.Shell
	}
	words := slices.Clone(c.Args)
	for i, word := range words {
		if word == "" || !madeOf(word, "_-./:=@%+,") {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}

// madeOf reports whether text holds only ASCII letters, digits and the characters of others.
func madeOf(text, others string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return !isAlphanumeric(r) && !strings.ContainsRune(others, r) })
}

func isAlphanumeric(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
}
