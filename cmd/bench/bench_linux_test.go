package main

import (
	"io"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func tiny(t *testing.T, jobflow, only string) options {
	return options{dir: t.TempDir(), jobflow: jobflow, only: regexp.MustCompile(only), runs: 1, scale: 0.001}
}

func TestWorkloadsRunAndAgree(t *testing.T) {
	rows := []string{"count-sum/run", "count-sum/streaming", "numeric-secondary/run", "chain/run", "tiny-job-20ms/fleet-run", "planning/run", "stored-runs/status"}
	o := tiny(t, "", "^("+strings.Join(rows, "|")+")$")
	var out strings.Builder
	if err := run(t.Context(), o, workloads(o.scale, false), &out, io.Discard); err != nil {
		t.Fatal(err)
	}
	for _, row := range rows {
		if !regexp.MustCompile(`(?m)^\| ` + row + ` \| [0-9.]+ m?s \|`).MatchString(out.String()) {
			t.Errorf("no time for %s in:\n%s", row, &out)
		}
	}
	if left, _ := filepath.Glob(filepath.Join(o.dir, "work-*")); left != nil {
		t.Errorf("left behind: %v", left)
	}
}

func TestWrongResultsAreCaught(t *testing.T) {
	unused, err := exec.LookPath("true")
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		name, filter string
		permutes     bool
		want         string
	}{
		{"the same lines", "cat", false, ""},
		{"a changed byte", "sed '50s/.$/!/'", false, "disagrees with sort"},
		{"a lost line", "sed 50d", true, "disagrees with the input"},
		{"a repeated line", "sed 50p", false, "disagrees with sort"},
		{"the wrong order", "tac", true, "out of order"},
		{"nothing", "sed d", false, "empty"},
		{"a failure", "false", false, "exit status 1"},
	} {
		t.Run(c.name, func(t *testing.T) {
			suspect := pipeline("suspect", `sort "$IN/data" | `+c.filter+` | split -l 60 - "$OUT/part-"`)
			suspect.role, suspect.script = subject, `touch "$OUT/part"; `+suspect.script
			w := sorting("job", hundredLines(), faster(2), pipeline("sort", `sort "$IN/data" > "$OUT/part"`), pipeline("absent", "false", "no-such-program")).workload(suspect)
			w.permutes = c.permutes
			var out strings.Builder
			err := run(t.Context(), tiny(t, unused, ""), []workload{w}, &out, io.Discard)
			if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
				t.Errorf("got the error %v, want %q", err, c.want)
			}
			if strings.Contains(out.String(), "**failed**") != (c.want != "") || !strings.Contains(out.String(), "absent not run (no no-such-program on PATH)") {
				t.Errorf("the table misreports a failure or a missing peer:\n%s", &out)
			}
		})
	}
}

func TestVerdicts(t *testing.T) {
	for _, c := range []struct {
		target  target
		figures figures
		want    string
	}{
		{faster(2), figures{own: 1, peer: 2}, "met"},
		{faster(2), figures{own: 1, peer: 1.9}, "**missed**"},
		{faster(2), figures{own: 1, floor: 1}, "not judged"},
		{shapeTarget(), figures{own: 1.2, peer: 1.5, floor: 1}, "met"},
		{shapeTarget(), figures{own: 1.4, peer: 1.5, floor: 1}, "**missed**"},
		{shapeTarget(), figures{own: 1.2, peer: 2.1, floor: 1}, "**missed**"},
		{within(12, "").and(bounded()), figures{own: 11, floor: 1, memory: megabyte}, "met"},
		{within(12, "").and(bounded()), figures{own: 11, floor: 1, memory: 2 * gigabyte}, "**missed**"},
		{within(12, "").and(bounded()), figures{own: 11, floor: 1}, "not judged"},
	} {
		if got := c.target.verdict(c.figures); got != c.want {
			t.Errorf("%s with %+v: got %s, want %s", c.target.text, c.figures, got, c.want)
		}
	}
}
