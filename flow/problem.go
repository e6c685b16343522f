package flow

import (
	"fmt"
	"strings"
)

// Problem is one fault in a flow.
type Problem struct {
	// Path leads to the key at fault, as in the file: {"steps", "0", "sort_by"}.
	Path    []string `json:"path,omitempty"`
	File    string   `json:"file,omitempty"`
	Line    int      `json:"line,omitempty"`
	Column  int      `json:"column,omitempty"`
	Message string   `json:"message"`
}

func (p Problem) String() string {
	if p.Line > 0 {
		return fmt.Sprintf("%s:%d:%d: %s", p.File, p.Line, p.Column, p.Message)
	}
	if len(p.Path) > 0 {
		return strings.Join(p.Path, ".") + ": " + p.Message
	}
	return p.Message
}

// Problems is every fault found in a flow.
type Problems []Problem

func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

// Check finds faults that the model cannot, such as unsupported Hadoop properties.
// Parse gives each one the position of its Path.
type Check func(*Flow) Problems
