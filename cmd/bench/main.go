// Command bench times jobflow beside each workload's floor and peers, in turns in one
// run, checks that their results agree, and prints the medians as Markdown.
//
// It needs Linux, bash, awk and GNU coreutils. GNU parallel, zstd and Spark (the bin
// folder of pyspark on PATH, with a JDK) are used if present, and reported if not.
// Fleets are real worker processes, against an S3 and an SQS inside this process.
//
// The exit status is 1 if a contender fails or a result disagrees. A missed target is not an error.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"syscall"
)

type options struct {
	dir, jobflow     string
	only             *regexp.Regexp
	runs             int
	scale            scale
	list, show, huge bool
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	o, err := parseOptions()
	if err == nil {
		err = run(ctx, o, workloads(o.scale, o.huge), os.Stdout, os.Stderr)
	}
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parseOptions() (o options, err error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		cache = os.TempDir()
	}
	flag.StringVar(&o.dir, "dir", filepath.Join(cache, "jobflow-bench"), "keep the inputs in `FOLDER`: 5 GB at scale 1 and 10 GB more with -huge, plus three times the largest while it runs")
	flag.StringVar(&o.jobflow, "jobflow", "", "time this `BINARY` instead of building one")
	only := flag.String("only", "", "only the rows whose name matches `REGEX`")
	flag.IntVar(&o.runs, "runs", 3, "time each contender `N` times")
	flag.Float64Var((*float64)(&o.scale), "scale", 1, "multiply sizes and counts by `FACTOR`; the targets are set for 1")
	flag.BoolVar(&o.list, "list", false, "list the rows and run nothing")
	flag.BoolVar(&o.show, "show", false, "set up the first row that matches and print its folder and command, for profiling")
	flag.BoolVar(&o.huge, "huge", false, "add the 5 GB jobs that check peak memory")
	flag.Parse()
	if flag.NArg() > 0 {
		return o, fmt.Errorf("unexpected argument %q: choose rows with -only", flag.Arg(0))
	} else if o.runs < 1 || !(o.scale > 0) {
		return o, errors.New("-runs and -scale must be above 0")
	} else if o.only, err = regexp.Compile(*only); err != nil {
		return o, fmt.Errorf("-only: %w", err)
	}
	o.dir, err = filepath.Abs(o.dir)
	return o, err
}

func run(ctx context.Context, o options, all []workload, out, progress io.Writer) error {
	chosen := choose(all, o.only)
	if len(chosen) == 0 {
		return fmt.Errorf("no row matches %q: see -list, and -huge", o.only)
	} else if o.list {
		list(out, chosen)
		return nil
	}
	b, err := newBench(ctx, o, progress)
	if err != nil {
		return err
	} else if o.show {
		return b.showRow(ctx, out, chosen[0])
	}
	defer os.RemoveAll(b.work)
	b.describe(ctx, out)
	table := newTable(out)
	for _, w := range chosen {
		if records := b.measure(ctx, w); ctx.Err() == nil {
			table.add(w, records)
		}
	}
	return errors.Join(table.finish(), ctx.Err())
}

// bench holds what all workloads share.
type bench struct {
	options
	// work holds the binary and a folder for each workload.
	work     string
	progress io.Writer
}

func newBench(ctx context.Context, o options, progress io.Writer) (b *bench, err error) {
	b = &bench{options: o, progress: progress}
	if err := os.MkdirAll(o.dir, 0o777); err != nil {
		return nil, err
	} else if b.work, err = os.MkdirTemp(o.dir, "work-"); err != nil {
		return nil, err
	}
	if err := b.findOrBuild(ctx); err != nil {
		return nil, errors.Join(err, os.RemoveAll(b.work))
	}
	return b, nil
}

func (b *bench) findOrBuild(ctx context.Context) (err error) {
	if b.jobflow != "" {
		if b.jobflow, err = exec.LookPath(b.jobflow); err == nil {
			b.jobflow, err = filepath.Abs(b.jobflow)
		}
		return err
	}
	b.jobflow = filepath.Join(b.work, "jobflow")
	build := exec.CommandContext(ctx, "go", "build", "-o", b.jobflow, "github.com/jobflow/jobflow/cmd/jobflow")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build jobflow (run inside its module, or pass -jobflow): %w\n%s", err, output)
	}
	return nil
}
