package history

import (
	"regexp"
	"strconv"
	"strings"
)

// A path names a step within a run: rank#3/join is the step join in round 3 of
// the loop rank, and sweep[2] is the second item of sweep.

// pathMarks are the characters that begin a member, a round and an item.
const pathMarks = "/#["

// MemberPath returns the path of a step inside a group, or at the top if group is empty.
func MemberPath(group, name string) string {
	if group == "" {
		return name
	}
	return group + "/" + name
}

// RoundPath returns the path of a loop's round, counted from 1.
func RoundPath(loop string, round int) string { return loop + "#" + strconv.Itoa(round) }

// ItemPath returns the path of an item, counted from 1.
func ItemPath(step string, item int) string { return step + "[" + strconv.Itoa(item) + "]" }

var (
	roundMark    = regexp.MustCompile(`#\d+`)
	instanceMark = regexp.MustCompile(`#\d+|\[\d+\]`)
)

// Definition returns a path without its rounds and items.
func Definition(path string) string { return instanceMark.ReplaceAllString(path, "") }

// WithoutRounds returns a path without its rounds.
func WithoutRounds(path string) string { return roundMark.ReplaceAllString(path, "") }

// Inside reports whether path is outer, or one of its members, rounds or items.
func Inside(path, outer string) bool {
	rest, ok := strings.CutPrefix(path, outer)
	return ok && (rest == "" || strings.ContainsAny(rest[:1], pathMarks))
}

// splitPath returns the path of a step's parent and the step's name within it.
func splitPath(path string) (parent, name string) {
	cut := strings.LastIndexAny(path, pathMarks)
	if cut < 0 {
		return "", path
	}
	return path[:cut], strings.TrimPrefix(path[cut:], "/")
}
