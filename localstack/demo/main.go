// Command demo runs a flow on three worker processes, with S3 and SQS in its own process.
// It needs only Go: run `make demo-fleet` in the repository.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/localstack/standin"
)

const workers = 3

// flowText counts the words of the manual. The pause makes the work visible.
const flowText = `name: demo
steps:
  - name: count
    input: %q
    mapper: sleep 0.3; tr -cs '[:alpha:]' '\n' | awk 'length > 5 { print tolower($0) "\t1" }'
    reducer: sum
    reducers: 3
  - name: top
    run: sort -k2,2nr "$JOBFLOW_INPUT"/* | sed -n 1,5p
`

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

// demo holds the binary's folder and the settings that it runs with.
type demo struct {
	dir string
	env []string
}

func run(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "jobflow-demo")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	d := &demo{dir: dir}
	if err := d.prepare(ctx); err != nil {
		return err
	}
	working, stopWorkers := context.WithCancel(ctx)
	defer stopWorkers()
	for range workers {
		worker := d.command(working, "worker", "--slots", "1", "--verbose", "--idle-exit", "1m")
		if err := worker.Start(); err != nil {
			return err
		}
		defer func() {
			stopWorkers()
			_ = worker.Wait() // It has printed whatever went wrong.
		}()
	}
	for _, args := range [][]string{{"run", "flow.yaml"}, {"workers"}, {"list"}} {
		if err := d.command(ctx, args...).Run(); err != nil {
			return err
		}
	}
	return nil
}

// prepare builds jobflow, makes a bucket and writes the flow.
func (d *demo) prepare(ctx context.Context) error {
	fmt.Println("building jobflow")
	build := exec.CommandContext(ctx, "go", "build", "-o", d.dir, "./cmd/jobflow")
	if output, err := build.CombinedOutput(); err != nil {
		return errors.Join(err, fmt.Errorf("%srun this at the top of the repository", output))
	}
	manual, err := filepath.Abs("docs")
	if err != nil {
		return err
	}
	server := standin.New()
	bucket, err := server.NewBucket(ctx)
	if err != nil {
		return err
	}
	root := infra.Join("s3://"+bucket, "jobflow")
	fmt.Printf("S3 and SQS are at %s, and JOBFLOW_ROOT is %s\n", server.URL, root)
	d.env = slices.Concat(os.Environ(), server.Env(), []string{"JOBFLOW_ROOT=" + root, "JOBFLOW_CACHE=" + filepath.Join(d.dir, "cache")})
	return os.WriteFile(filepath.Join(d.dir, "flow.yaml"), fmt.Appendf(nil, flowText, filepath.Join(manual, "*.md")), 0o644)
}

// command shows a jobflow command line, and returns it ready to start.
func (d *demo) command(ctx context.Context, args ...string) *exec.Cmd {
	fmt.Printf("\n$ jobflow %s\n", strings.Join(args, " "))
	command := exec.CommandContext(ctx, filepath.Join(d.dir, "jobflow"), args...)
	command.Dir, command.Env, command.Stdout, command.Stderr = d.dir, d.env, os.Stdout, os.Stderr
	command.Cancel = func() error { return command.Process.Signal(syscall.SIGTERM) }
	return command
}
