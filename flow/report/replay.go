package report

import (
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/jobflow/jobflow/flow/replay"
)

// Replay writes how a replay went. The task's standard error has been shown already.
func Replay(w io.Writer, result replay.Result) {
	if result.Failure == nil {
		fmt.Fprintf(w, "%s of step %s succeeded; nothing was committed\n", result.Task, Line(result.Step))
	} else {
		failure := *result.Failure
		failure.Stderr = ""
		Failure(w, &failure)
	}
	for _, key := range slices.Sorted(maps.Keys(result.Values)) {
		fmt.Fprintf(w, "  %-7s %s\n", "value:", Line(key+"="+result.Values[key]))
	}
	for _, kept := range [][2]string{{"folder:", result.Folder}, {"output:", result.Output}} {
		if kept[1] != "" {
			fmt.Fprintf(w, "  %-7s %s\n", kept[0], Line(kept[1]))
		}
	}
	if result.Finding != nil {
		fmt.Fprintln(w)
		finding(w, result.Finding)
	}
}

func finding(w io.Writer, f *replay.Finding) {
	switch f.Verdict {
	case replay.NoLine:
		fmt.Fprintln(w, "no line is to blame: the mapper fails in the same way with no input at all")
		return
	case replay.NotTheMapper:
		fmt.Fprintln(w, "no line was found: the failure is not the mapper's own, but in reading its input or in what follows it")
		return
	case replay.Unsteady:
		fmt.Fprintln(w, "no line was found: the mapper does not always do the same with the same input")
		return
	case replay.OneLine:
		fmt.Fprintln(w, "the mapper fails on this line alone:")
	case replay.AfterHeader:
		fmt.Fprintf(w, "the mapper fails on this line once it has read line %d, its first:\n", f.From)
	case replay.SeveralLines:
		fmt.Fprintf(w, "the mapper fails at this line, but only after those from line %d on:\n", f.From)
	}
	where := fmt.Sprintf("%s:%d, at byte %d", Path(f.File), f.Line, f.Offset)
	if f.Compressed {
		where += " of its decompressed content"
	}
	fmt.Fprintf(w, "  %s\n%s", Line(where), indent("    | ", Text(f.Text)))
	if f.Length > len(f.Text) {
		fmt.Fprintf(w, "  (the first %d of its %d bytes)\n", len(f.Text), f.Length)
	}
}
