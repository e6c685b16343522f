package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
)

const none = "–"

// describe names the hardware, the tools and the method.
func (b *bench) describe(ctx context.Context, out io.Writer) {
	fmt.Fprintf(out, "%d cores of %s, %s of memory, %s/%s, %s", cores(), cmp.Or(procField("/proc/cpuinfo", "model name"), "an unnamed CPU"),
		humanize.IBytes(procBytes("/proc/meminfo", "MemTotal")), runtime.GOOS, runtime.GOARCH, runtime.Version())
	for _, tool := range [][2]string{
		{"jobflow", `"$JOBFLOW" --version`}, {"sort", "sort --version"}, {"awk", "awk -W version"}, {"parallel", "parallel --version"},
		{"gzip", "gzip --version"}, {"zstd", `v=$(zstd -qV); echo "zstd $v"`},
		{"Spark", `home=$(find_spark_home.py); basename "$home"/jars/spark-core_* .jar`},
	} {
		o, _ := b.shell(ctx, b.work).run(tool[1])
		version, _, _ := strings.Cut(string(o.stdout), "\n")
		fmt.Fprint(out, "; ", cmp.Or(version, "no "+tool[0]))
	}
	fmt.Fprintf(out, ".\n\nMedians of %d at scale %g (targets are set for 1); a peer over %g× the best is not timed again. ", b.runs, b.scale, hopeless)
	fmt.Fprint(out, "Fleet rows are warm workers against kumo inside the benchmark's process, on the same cores, with input and output on its S3. ",
		"Memory is the peak of the largest jobflow process, without the programs that it runs.\n\n")
}

// A table prints each workload's rows as it ends, and all peers and floors at the end.
type table struct {
	out      io.Writer
	others   []string
	failures []error
}

func newTable(out io.Writer) *table {
	fmt.Fprintln(out, "| Workload | jobflow | Best peer | Times as fast | Floor | Times the floor | Peak memory | Target | Result |")
	fmt.Fprintln(out, "| --- | --: | --- | --: | --: | --: | --: | --- | --- |")
	return &table{out: out}
}

func (t *table) add(w workload, records []record) {
	rival, least := best(records, peer), best(records, floor)
	var others []string
	var absent string
	for _, r := range records {
		if r.err != nil {
			t.failures = append(t.failures, fmt.Errorf("%s: %w", w.row(r.contender), r.err))
		}
		if r.role != subject {
			others = append(others, r.name+": "+r.spread())
		}
		if r.role == peer && (r.err != nil || r.missing != "") {
			absent += "; " + r.name + " " + r.spread()
		}
	}
	if others != nil {
		t.others = append(t.others, "| "+w.name+" | "+strings.Join(others, "; ")+" |")
	}
	for _, r := range records {
		if r.role == subject {
			fmt.Fprintf(t.out, "| %s | %s%s |\n", w.row(r.contender), strings.Join(cells(w.target, r, rival, least), " | "), absent)
		}
	}
}

func cells(goal target, r, rival, least record) []string {
	if r.err != nil || r.missing != "" {
		return append(slices.Repeat([]string{none}, 6), goal.text, r.spread())
	}
	f := figures{own: median(r.times).Seconds(), peer: median(rival.times).Seconds(), floor: median(least.times).Seconds(), memory: r.memory}
	known := func(figure float64, text string) string {
		if figure == 0 {
			return none
		}
		return text
	}
	return []string{
		brief(median(r.times)),
		known(f.peer, brief(median(rival.times))+" ("+rival.name+")"), known(f.peer, fmt.Sprintf("%.2f", f.peer/f.own)),
		known(f.floor, brief(median(least.times))), known(f.floor, fmt.Sprintf("%.2f", f.own/f.floor)),
		known(float64(f.memory), humanize.Bytes(f.memory)), goal.text, goal.verdict(f),
	}
}

// spread gives a record's median and range, or why it has none.
func (r record) spread() string {
	switch {
	case r.missing != "":
		return "not run (no " + r.missing + " on PATH)"
	case r.err != nil:
		return "**failed**"
	case len(r.times) == 1:
		return brief(r.times[0]) + " (once)"
	}
	return fmt.Sprintf("%s (%s to %s)", brief(median(r.times)), brief(slices.Min(r.times)), brief(slices.Max(r.times)))
}

func (t *table) finish() error {
	if t.others != nil {
		fmt.Fprintf(t.out, "\n| Workload | Every peer and floor |\n| --- | --- |\n%s\n", strings.Join(t.others, "\n"))
	}
	return errors.Join(t.failures...)
}

func brief(d time.Duration) string {
	if d < time.Second {
		return fmt.Sprintf("%.1f ms", d.Seconds()*1000)
	}
	return fmt.Sprintf("%.2f s", d.Seconds())
}

func list(out io.Writer, chosen []workload) {
	columns := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	defer columns.Flush()
	for _, w := range chosen {
		for _, c := range w.contenders {
			if c.role == subject {
				fmt.Fprintf(columns, "%s\t%s\t%s\n", w.row(c), humanize.Bytes(uint64(c.input.size)), w.target.text)
			}
		}
	}
}
