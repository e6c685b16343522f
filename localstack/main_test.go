package localstack

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// binary is the jobflow under test: $JOBFLOW_BINARY, or else one built for this run.
var binary = os.Getenv("JOBFLOW_BINARY")

func TestMain(m *testing.M) {
	// The tests mostly wait, so more of them than there are cores run at once, unless -parallel says otherwise.
	if err := flag.Set("test.parallel", "20"); err != nil {
		panic(err)
	}
	os.Exit(buildAndRun(m))
}

func buildAndRun(m *testing.M) int {
	if binary == "" {
		dir, err := os.MkdirTemp("", "jobflow-suite")
		if err != nil {
			panic(err)
		}
		defer os.RemoveAll(dir)
		binary = filepath.Join(dir, "jobflow")
		if output, err := exec.Command("go", "build", "-ldflags=-s -w", "-o", binary, "../cmd/jobflow").CombinedOutput(); err != nil {
			fmt.Fprintf(os.Stderr, "cannot build jobflow: %v\n%s", err, output)
			return 1
		}
	}
	return m.Run()
}
