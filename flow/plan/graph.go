package plan

import (
	"fmt"
	"io"
	"strings"
	"unicode"

	"github.com/jobflow/jobflow/flow"
)

// Graph writes a flow's steps and needs as a Mermaid flowchart.
func Graph(w io.Writer, f *flow.Flow) {
	fmt.Fprintln(w, "flowchart TD")
	graph(w, f.Steps, "s", "  ")
}

// graph names nodes by position, since a step may have a name that Mermaid keeps for itself, such as end.
func graph(w io.Writer, siblings []flow.Step, prefix, indent string) {
	for i := range siblings {
		step, id := &siblings[i], fmt.Sprintf("%s%d", prefix, i)
		if step.Steps == nil {
			fmt.Fprintf(w, "%s%s[\"%s\"]\n", indent, id, label(step))
			continue
		}
		fmt.Fprintf(w, "%ssubgraph %s[\"%s\"]\n", indent, id, label(step))
		graph(w, step.Steps, id+"_", indent+"  ")
		fmt.Fprintf(w, "%send\n", indent)
	}
	for i, edges := range flow.Graph(siblings) {
		for _, need := range edges.Needs {
			fmt.Fprintf(w, "%s%s%d --> %s%d\n", indent, prefix, need, prefix, i)
		}
	}
}

func label(step *flow.Step) string {
	lines := []string{step.Name}
	if step.Schedule != nil {
		lines = append(lines, "at "+step.Schedule.Cron)
	}
	if step.If != "" {
		lines = append(lines, "if "+step.If)
	}
	if step.Each != nil {
		lines = append(lines, "for each item")
	}
	if step.Loop != nil {
		lines = append(lines, Rounds(step.Loop))
	}
	for i, line := range lines {
		lines[i] = mermaidText(line)
	}
	return strings.Join(lines, "<br>")
}

// Rounds says how long a loop goes on.
func Rounds(loop *flow.Loop) string {
	if loop.Until == "" {
		return fmt.Sprintf("%d rounds", loop.Max)
	}
	return fmt.Sprintf("until %s, at most %d rounds", loop.Until, loop.Max)
}

// mermaidText spells out by number whatever could be Mermaid, Markdown or HTML.
func mermaidText(text string) string {
	var plain strings.Builder
	for _, r := range text {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune(" .,-=", r) {
			plain.WriteRune(r)
		} else {
			fmt.Fprintf(&plain, "#%d;", r)
		}
	}
	return plain.String()
}
