package localstack

import (
	"encoding/base64"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/rogpeppe/go-internal/txtar"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
)

var storeRun = flag.Bool("store-run", false, "write testdata/format-N.txtar for the current format")

// A root holds its own location, so a stored one goes back to where it was made.
const storedBucket = "jobflow-stored-run"

// storedFlow fails in the third map task of its loop's second round, unless $MENDED is set.
const storedFlow = `
name: stored
params: {greeting: hello}
files: [s3://BUCKET/map.sh]
steps:
  - name: drive
    run: |
      echo "ran drive" >> "$SITE/calls"; echo "$JOBFLOW_PARAM_GREETING"
      echo '[{name: added, run: echo n=7 > $JOBFLOW_VALUES}]' | jobflow add-steps - --wait
  - {name: items, each: {glob: "s3://BUCKET/in/*"}, input: "${{ item }}", mapper: cat}
  - {name: rounds, loop: {max: 2}, mapper: bash map.sh, reducer: sum, reducers: 3, attempts: 1}
  - {name: report, output: s3://BUCKET/out, reducer: identity}
`

const storedMapper = `test -n "$MENDED" || test "$JOBFLOW_LOOP_INDEX $mapreduce_task_partition" != "2 2" || exit 3
echo "ran $JOBFLOW_STEP $mapreduce_task_partition" >> "$SITE/calls"
awk '{ print $1 "\t" 2 * $2 }'
test "$JOBFLOW_LOOP_INDEX $mapreduce_task_partition" != "2 0" || seq -f 'too-much-for-a-message-%g	0' 3000
`

func TestStoredRunsOpenAndResume(t *testing.T) {
	s := newSite(t)
	client := s3.NewFromConfig(s.server.Config(), func(o *s3.Options) { o.UsePathStyle = true })
	_, err := client.CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: aws.String(storedBucket)})
	if _, ours := errors.AsType[*types.BucketAlreadyOwnedByYou](err); !ours {
		s.check(err)
	}
	s.bucket, s.root = "s3://"+storedBucket, layout.Root("s3://"+storedBucket+"/jobflow")
	s = s.with("JOBFLOW_ROOT=" + string(s.root))
	current := fmt.Sprintf("testdata/format-%d.txtar", task.Format)
	if *storeRun {
		s.storeRun(current)
	}
	files, _ := filepath.Glob("testdata/format-*.txtar")
	if !slices.Contains(files, current) {
		t.Fatalf("%s is missing", current)
	}
	for _, file := range files {
		s.restore(file)
		s.resumeStoredRun()
	}
}

func (s *site) storeRun(file string) {
	s.check(s.store.DeleteFolder(s.Context(), s.bucket))
	for _, name := range []string{"a", "b", "c"} {
		var lines strings.Builder
		for key := range 30 {
			fmt.Fprintf(&lines, "key-%05d\t1\n", key)
		}
		s.write("s3://BUCKET/in/"+name, lines.String())
	}
	s.write("s3://BUCKET/map.sh", storedMapper)
	s.write("flow.yaml", storedFlow)
	worker := s.worker("--slots", "1")
	s.exits(0, "run", "flow.yaml", "--detach")
	s.exits(1, "status", "last", "--watch")
	worker.stop()

	archive := &txtar.Archive{Comment: []byte("Each object of the bucket, in base64.\n")}
	objects := s.tree(s.bucket)
	for _, name := range slices.Sorted(maps.Keys(objects)) {
		archive.Files = append(archive.Files, txtar.File{Name: name, Data: base64.StdEncoding.AppendEncode(nil, []byte(objects[name]))})
	}
	s.check(os.MkdirAll(filepath.Dir(file), 0o755))
	s.check(os.WriteFile(file, txtar.Format(archive), 0o644))
}

func (s *site) restore(file string) {
	s.check(s.store.DeleteFolder(s.Context(), s.bucket))
	archive, err := txtar.ParseFile(file)
	s.check(err)
	for _, object := range archive.Files {
		data, err := base64.StdEncoding.AppendDecode(nil, object.Data)
		s.check(err)
		_, err = s.store.Put(s.Context(), infra.Join(s.bucket, object.Name), data, infra.Write{})
		s.check(err)
	}
}

func (s *site) resumeStoredRun() {
	run := s.exits(0, "status", "last", "--json").run()
	if run.State != flow.Failed || run.Error.Step != "rounds#2" || run.Steps[4].Values["n"].String() != "7" {
		s.Fatalf("the run reads as %+v", run)
	}
	if log := s.exits(0, "logs", "last", "drive").stdout(); !strings.Contains(log, "hello\n") {
		s.Errorf("the log reads as %q", log)
	}
	s.write("calls", "")
	mended := s.with("MENDED=1")
	worker := mended.worker()
	mended.exits(0, "resume", "last")
	worker.stop()
	if calls := s.read("calls"); calls != "ran rounds#2 2\n" {
		s.Errorf("want only the failed task to run again; have %q", calls)
	}
	if out := s.tree("s3://BUCKET/out")["part-00000"]; strings.Count(out, "\t12\n") != 30 || strings.Count(out, "\n") != 3030 {
		s.Errorf("the output starts with %.60q", out)
	}
}
