package main

import (
	"bytes"
	"compress/bzip2"
	"compress/gzip"
	"compress/zlib"
	"encoding/json"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/jobflow/jobflow/flow"
)

// hadoopCase is what Hadoop answered to one streaming job; testdata/hadoop/README.md describes it.
type hadoopCase struct {
	Args          []string         `json:"args"`
	ExitCode      int              `json:"exit_code"`
	MapTasks      int64            `json:"map_tasks"`
	Counters      flow.Counters    `json:"counters"`
	Framework     map[string]int64 `json:"framework_counters"`
	AnyValueOrder bool             `json:"value_order_unspecified"`
	parts         map[string]string
}

// hadoopDifferences turns Hadoop's answer into jobflow's, wherever docs/migrating.md says that they differ.
var hadoopDifferences = map[string]func(*hadoopCase){
	"aggregate":              countedUncombined,
	"aggregate-3-reducers":   countedUncombined,
	"aggregate-histogram":    countedUncombined,
	"map-only-several-files": inInputOrder("2", "0", "1"),
	"nline-1":                inInputOrder("4", "3", "1", "2", "0"),
	"nline-2-ignore-key":     inInputOrder("2", "1", "0"),
	"cmdenv-with-space":      func(c *hadoopCase) { c.parts["part-00000"] = "SPACED\tone two\n" },
	"input-hidden-file-named": succeedsWith("underscore\t1\n", map[string]int64{
		"map_input_records": 1, "map_output_records": 1, "reduce_input_groups": 1, "reduce_input_records": 1, "reduce_output_records": 1,
	}),
	"mapper-exits-early-large": succeedsWith("first\t1\n", map[string]int64{"map_input_records": 150_001, "map_output_records": 1}),
	"reducer-exits-early-large": succeedsWith("filler line of no interest\t0\n", map[string]int64{
		"map_input_records": 150_001, "map_output_records": 150_001, "reduce_input_groups": 2, "reduce_input_records": 150_001, "reduce_output_records": 1,
	}),
	"comparator-odd-numbers": func(c *hadoopCase) {
		const ordered = "k11 -1|k08 -.5|k03 abc|k04 0|k07 .5|k02 1e3|k15 1,000|k09 1.50|k10 1.5|k16 2|k05  3|k00 5|k01 +7|k06 007|" +
			"k12 12abc|k14 99999999999999999998|k13 99999999999999999999"
		c.parts["part-00000"] = ""
		for key := range strings.SplitSeq(ordered, "|") {
			c.parts["part-00000"] += strings.Replace(key, " ", "\t", 1) + "\tv\n"
		}
	},
}

// countedUncombined leaves out a built-in reducer's own combining.
func countedUncombined(c *hadoopCase) {
	c.Framework["combine_input_records"], c.Framework["combine_output_records"] = 0, 0
	c.Framework["reduce_input_records"] = c.Framework["map_output_records"]
}

// succeedsWith is the answer to a job of one split and one part that Hadoop fails.
func succeedsWith(part string, framework map[string]int64) func(*hadoopCase) {
	return func(c *hadoopCase) {
		c.ExitCode, c.MapTasks, c.Framework, c.parts["part-00000"] = 0, 1, maps.Clone(framework), part
	}
}

// inInputOrder lists Hadoop's part numbers in the order of their splits in the input.
func inInputOrder(numbers ...string) func(*hadoopCase) {
	return func(c *hadoopCase) {
		hadoops, names := maps.Clone(c.parts), slices.Sorted(maps.Keys(c.parts))
		for i, name := range names {
			c.parts[name] = hadoops["part-0000"+numbers[i]]
		}
	}
}

func TestHadoopCases(t *testing.T) {
	files, err := filepath.Glob("testdata/hadoop/*/case.json")
	if err != nil || len(files) == 0 {
		t.Fatalf("no cases: %v", err)
	}
	for _, file := range files {
		folder := filepath.Dir(file)
		t.Run(filepath.Base(folder), func(t *testing.T) {
			t.Parallel()
			testHadoopCase(t, folder, readHadoopCase(t, folder))
		})
	}
}

func readHadoopCase(t *testing.T, folder string) *hadoopCase {
	c := &hadoopCase{}
	data, err := os.ReadFile(filepath.Join(folder, "case.json"))
	if err == nil {
		err = json.Unmarshal(data, c)
	}
	if err != nil {
		t.Fatal(err)
	}
	c.parts = readHadoopParts(t, filepath.Join(folder, "expected"))
	if differ := hadoopDifferences[filepath.Base(folder)]; differ != nil {
		differ(c)
	}
	return c
}

func testHadoopCase(t *testing.T, folder string, want *hadoopCase) {
	dir, root := t.TempDir(), t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(folder)); err != nil {
		t.Fatal(err)
	}
	run := func(wantExit int, args ...string) []byte {
		command := exec.CommandContext(t.Context(), "jobflow", args...)
		var stderr bytes.Buffer
		command.Dir, command.Stderr = dir, &stderr
		command.Env = append(os.Environ(), "JOBFLOW_ROOT="+root, "XDG_CACHE_HOME="+root, "LC_ALL=C", "AWS_EC2_METADATA_DISABLED=true")
		stdout, err := command.Output()
		if command.ProcessState.ExitCode() != wantExit {
			t.Fatalf("jobflow %q: %v; want exit code %d\n%s", args, err, wantExit, &stderr)
		}
		return stdout
	}
	output := filepath.Join(dir, "output")
	stdout := run(want.ExitCode, append([]string{"streaming", "--json"}, want.Args...)...)
	if _, err := os.Stat(filepath.Join(output, "_SUCCESS")); (err == nil) != (want.ExitCode == 0) {
		t.Fatalf("_SUCCESS after exit code %d: %v", want.ExitCode, err)
	}
	if want.ExitCode != 0 {
		return
	}
	parts := readHadoopParts(t, output)
	want.checkParts(t, parts)
	want.checkCounters(t, stdout)

	printed := run(0, append([]string{"streaming", "--print-flow"}, want.Args...)...)
	if err := os.WriteFile(filepath.Join(dir, "flow.yaml"), printed, 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.RemoveAll(output); err != nil {
		t.Fatal(err)
	}
	run(0, "run", "flow.yaml")
	if diff := cmp.Diff(parts, readHadoopParts(t, output)); diff != "" {
		t.Errorf("%s\ngives other parts (-streaming +flow):\n%s", printed, diff)
	}
}

func (c *hadoopCase) checkParts(t *testing.T, got map[string]string) {
	var options []cmp.Option
	if c.AnyValueOrder {
		options = append(options, cmpopts.AcyclicTransformer("keysAndLines", func(part string) [2][]string {
			var keys []string
			for line := range strings.Lines(part) {
				key, _, _ := strings.Cut(line, "\t")
				keys = append(keys, key)
			}
			return [2][]string{keys, slices.Sorted(strings.Lines(part))}
		}))
	}
	if diff := cmp.Diff(c.parts, got, options...); diff != "" {
		t.Errorf("parts (-want +got):\n%s", diff)
	}
}

func (c *hadoopCase) checkCounters(t *testing.T, stdout []byte) {
	var run struct {
		Steps []struct{ Counters flow.Counters }
	}
	if err := json.Unmarshal(stdout, &run); err != nil || len(run.Steps) != 1 {
		t.Fatalf("want a run of one step: %v\n%s", err, stdout)
	}
	counters := run.Steps[0].Counters
	c.Framework["map_tasks"] = c.MapTasks
	for name, want := range c.Framework {
		if got, counted := counters["jobflow"][name]; got != want || !counted {
			t.Errorf("%s = %d (counted: %t); want %d", name, got, counted, want)
		}
	}
	delete(counters, "jobflow")
	if diff := cmp.Diff(c.Counters, counters, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("counters (-want +got):\n%s", diff)
	}
}

// readHadoopParts returns the text of a folder's files by name, decompressed.
func readHadoopParts(t *testing.T, folder string) map[string]string {
	files, err := filepath.Glob(filepath.Join(folder, "[^_]*"))
	if err != nil {
		t.Fatal(err)
	}
	parts := map[string]string{}
	for _, file := range files {
		text, err := decompressHadoopPart(file)
		if err != nil {
			t.Fatalf("%s: %v", file, err)
		}
		parts[filepath.Base(file)] = string(text)
	}
	return parts
}

func decompressHadoopPart(file string) ([]byte, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	var text io.Reader = bytes.NewReader(data)
	switch filepath.Ext(file) {
	case ".gz":
		text, err = gzip.NewReader(text)
	case ".deflate":
		text, err = zlib.NewReader(text)
	case ".bz2":
		text = bzip2.NewReader(text)
	}
	if err != nil {
		return nil, err
	}
	return io.ReadAll(text)
}
