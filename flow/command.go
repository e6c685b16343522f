package flow

import (
	"strings"
)

// String shows a command as it could be typed into a shell.
func (c Command) String() string {
	if len(c.Args) == 0 {
		return c.Shell
	}
	words := make([]string, len(c.Args))
	for i, arg := range c.Args {
		words[i] = ShellWord(arg)
	}
	return strings.Join(words, " ")
}

// ShellWord returns text as one word of a shell command.
func ShellWord(text string) string {
	if text != "" && madeOf(text, "_-./:=@%+,") {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// Commands returns those of the step's own commands that are set.
func (s *Step) Commands() []Command {
	var commands []Command
	for _, command := range s.commands {
		commands = append(commands, command)
	}
	return commands
}

// madeOf reports whether text holds only ASCII letters, digits and the characters of others.
func madeOf(text, others string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return !isAlphanumeric(r) && !strings.ContainsRune(others, r) })
}

func isAlphanumeric(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
}
