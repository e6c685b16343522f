package fakeemr_test

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/steps/commit"
)

const everyKindOfJob = `
env: {GREETING: "it's  a $HOME", LC_ALL: C}
files: [main.py, helper.py, lib/, "tag.sh#my tag"]
archives: [data.tar#data]
steps:
  - name: shell
    input: words/
    mapper: tr ' ' '\n' | awk '{ print $1 "\t1"; print "reporter:counter:my group,words,1" > "/dev/stderr" }'
    combiner: awk -F '\t' '$1 != k { if (NR > 1) print k "\t" n; k = $1; n = 0 } { n += $2 } END { print k "\t" n }'
    reducer: sed "s/^/$GREETING /" | tr '\t' =
    reducers: 2
  - {name: count, input: words/, mapper: tr ' ' '\n', reducer: count, reducers: 2}
  - {name: count-short-keys, input: rows.tsv, reducer: count, key_fields: 3}
  - {name: sum, input: amounts.tsv, reducer: sum, reducers: auto, properties: {mapreduce.output.textoutputformat.separator: ","}}
  - {name: combined, input: words/, mapper: tr ' ' '\n', combiner: count, reducer: sum}
  - {name: aggregate, input: amounts.tsv, mapper: "sed 's/^/DoubleValueSum:/'", reducer: aggregate}
  - {name: identity, input: rows.tsv, reducer: identity, key_fields: 2, sort_by: "-k1,1 -k2,2nr", partition_by: "-k1,1", reducers: 2}
  - {name: added-tab, input: rows.tsv, reducers: 1, properties: {stream.reduce.output: text}}
  - name: join
    input: [{path: rows.tsv, mapper: [my tag, left]}, {path: rows.tsv, mapper: [./my tag, right]}, words/]
    reducer: cat
  - {name: staged, input: words/a.txt, mapper: "python3 main.py; cat lib/x/note data/note; basename $mapreduce_map_input_file"}
  - {name: ok-exit, input: words/, mapper: grep fox, ok_exit: [0, 1], split: {max: 25}}
  - {name: lines, input: words/b.txt, mapper: head -n 1, split: {lines: 2}}
  - {name: odd-names, input: odd/, mapper: 'echo "${mapreduce_map_input_file##*/}"; cat'}
  - {name: no-input, input: hidden/, reducer: cat, reducers: 2}
  - {name: many-inputs, input: many/, reducer: sum}
  - {name: long-line, input: rows.tsv, mapper: echo $long, properties: {long: LONG}}
`

func jobFiles(t *testing.T) map[string]string {
	var archive bytes.Buffer
	packer := tar.NewWriter(&archive)
	if err := packer.WriteHeader(&tar.Header{Name: "note", Mode: 0o644, Size: 7}); err != nil {
		t.Fatal(err)
	}
	if _, err := packer.Write([]byte("packed\n")); err != nil || packer.Close() != nil {
		t.Fatal(err)
	}
	files := map[string]string{
		"flow.yaml":    strings.Replace(everyKindOfJob, "LONG", strings.Repeat("x", 11_000), 1),
		"words/a.txt":  "the quick fox\nthe caf\xe9\n",
		"words/b.txt":  "a dog and the fox\nno more\nof that\nat all, said the dog\nend",
		"rows.tsv":     "a\t10\tx\na\t9\t\nb\t2\nb\nc\t\n\na\t10\tx\nd\t1\tx\ty\n",
		"amounts.tsv":  "a\t0.1\na\t0.20\nb\t9223372036854775807\nb\t1e3\nc\t-0.5\nc\t 0.5\n",
		"main.py":      "import helper\nprint(helper.NAME)\n",
		"helper.py":    "NAME = 'helped'\n",
		"lib/x/note":   "in a folder\n",
		"data.tar":     archive.String(),
		"tag.sh":       "#!/bin/sh\nsed \"s/^/$1 /\"\n",
		"odd/a,b[1]:c": "one\n", "odd/empty.gz": "", "odd/z z": "two\n",
		"hidden/_SUCCESS": "",
	}
	for i := range 35 {
		files[fmt.Sprintf("many/%s%d", strings.Repeat("d", 240), i)] = fmt.Sprintf("n\t%d\n", i)
	}
	return files
}

// runLocally gives each step an output, runs the flow on the local engine, and returns the steps' counters.
func (r *rig) runLocally() []flow.Counters {
	for i := range r.flow.Steps {
		r.flow.Steps[i].Output = "out/" + r.flow.Steps[i].Name
	}
	file, err := r.flow.YAML()
	r.must(err)
	r.must(os.WriteFile(filepath.Join(r.flow.Dir, "flow.yaml"), file, 0o600))
	command := exec.Command(filepath.Join(binDir, "jobflow"), "run", "flow.yaml", "--json", "--root", r.TempDir())
	var stderr bytes.Buffer
	command.Dir, command.Stderr = r.flow.Dir, &stderr
	command.Env = append(os.Environ(), "XDG_CACHE_HOME="+r.TempDir(), "AWS_EC2_METADATA_DISABLED=true")
	stdout, err := command.Output()
	if err != nil {
		r.Fatalf("%v\n%s", err, &stderr)
	}
	var run struct {
		Steps []struct{ Counters flow.Counters }
	}
	r.must(json.Unmarshal(stdout, &run))
	counters := make([]flow.Counters, len(run.Steps))
	for i, step := range run.Steps {
		counters[i] = step.Counters
	}
	return counters
}

func TestStepsGiveTheLocalEnginesBytes(t *testing.T) {
	t.Parallel()
	r := newRig(t, jobFiles(t))
	local := r.runLocally()
	outputs, errs := make([]task.Output, len(local)), make([]chan error, len(local))
	for i, step := range r.flow.Steps {
		errs[i] = make(chan error, 1)
		go func() {
			var err error
			outputs[i], err = r.submit(t.Context(), step)
			errs[i] <- err
		}()
	}
	for i, step := range r.flow.Steps {
		if err := <-errs[i]; err != nil {
			t.Errorf("%s: %+v", step.Name, *task.FailureOf(err, task.Transient))
			continue
		}
		want, err := commit.PartsOf(t.Context(), r.store, filepath.Join(r.flow.Dir, step.Output))
		r.must(err)
		got := outputs[i].Counters
		diff := cmp.Diff(r.read(want), r.read(outputs[i].Parts)) + cmp.Diff(local[i]["my group"], got["my group"]) +
			cmp.Diff(local[i]["jobflow"]["map_input_records"], got["jobflow"]["map_input_records"])
		if diff != "" || len(want) == 0 {
			t.Errorf("%s, with %d parts (-local +EMR):\n%s", step.Name, len(want), diff)
		}
	}
	if clusters := r.server.Clusters(); len(clusters) != 1 || len(clusters[0].Steps) != len(local) {
		t.Errorf("want one cluster with %d steps: %+v", len(local), clusters)
	}
}

func TestJarAndSparkSteps(t *testing.T) {
	t.Parallel()
	const tool = `#!/bin/bash
echo "$GREETING: $(cat lib/note app.jar) $*" | sed 's|[^ ]*/jobflow-[^/]*/||g'
echo rows=2 >>"$JOBFLOW_VALUES"
echo reporter:counter:g,n,3 >&2
aws s3 cp "$JOBFLOW_INPUT/sub/a" - | aws s3 cp - "$JOBFLOW_OUTPUT/day=1/a"
exit 3
`
	r := newRig(t, map[string]string{"bin/hadoop": tool, "bin/spark-submit": tool, "app.jar": "jar", "lib/note": "note ", "in/sub/a": "text", "flow.yaml": `
env: {GREETING: hello there}
files: [lib/]
bootstrap: {scheduler: fair, pools: {etl: {weight: 3}}}
steps:
  - {name: jar, input: in, jar: {path: app.jar, class: Main, args: [x, ""]}, ok_exit: [3]}
  - {name: spark, input: in, spark: {app: app.jar, args: [y]}, pool: etl, ok_exit: [3]}
`})
	for _, step := range r.flow.Steps {
		output, err := r.submit(t.Context(), step)
		r.must(err)
		diff := cmp.Diff(map[string]string{"day=1/a": "text"}, r.read(output.Parts)) +
			cmp.Diff(map[string]string{"rows": "2"}, output.Values) + cmp.Diff(flow.Counters{"g": {"n": 3}}, output.Counters)
		if diff != "" {
			t.Errorf("%s (-want +got):\n%s", step.Name, diff)
		}
	}
	want := "hello there: note jar jar files/app.jar Main -archives packed/lib/lib.tar#lib x \n" +
		"hello there: note jar --conf spark.hadoop.mapreduce.job.queuename=etl --conf spark.yarn.queue=etl --archives packed/lib/lib.tar#lib files/app.jar y\n"
	if diff := cmp.Diff(want, r.stdout.String()); diff != "" {
		t.Errorf("standard output (-want +got):\n%s", diff)
	}
}
