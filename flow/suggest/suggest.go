// Package suggest finds the name that someone meant to type.
package suggest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// maxListed is the most names that a message lists.
const maxListed = 20

// Nearest returns the known name closest to typed, if one is close enough to be a slip.
func Nearest(typed string, known []string) (string, bool) {
	typed = fold(typed)
	best, least := "", 2+len(typed)/4
	for _, name := range known {
		if gap := len(name) - len(typed); gap >= least || -gap >= least {
			continue
		}
		distance := levenshtein.ComputeDistance(typed, fold(name))
		if distance == 2 && letters(typed) == letters(fold(name)) {
			distance = 1 // Swapping two letters is one slip.
		}
		if distance < least && distance < len(name) {
			best, least = name, distance
		}
	}
	return best, best != ""
}

func letters(name string) string { return string(slices.Sorted(slices.Values([]rune(name)))) }

func fold(name string) string { return strings.ReplaceAll(strings.ToLower(name), "-", "_") }

// Hint ends a message about an unknown name: the nearest known one, else the choices.
func Hint(typed string, known []string) string {
	if name, ok := Nearest(typed, known); ok {
		return fmt.Sprintf("did you mean %q?", name)
	}
	if len(known) == 0 {
		return "there are none"
	}
	return "the choices are " + List(known)
}

// List joins names for a message, and cuts a long list short.
func List(names []string) string {
	switch {
	case len(names) == 0:
		return "none"
	case len(names) > maxListed:
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxListed], ", "), len(names)-maxListed)
	}
	return strings.Join(names, ", ")
}
