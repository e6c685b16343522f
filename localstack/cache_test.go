package localstack

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jobflow/jobflow/infra"
)

func TestAFleetReusesWorkAndUploadsOnlyWhatItMaps(t *testing.T) {
	s := newSite(t)
	s.workers(2)
	s.write("in/a", "x\t1\n")
	s.write("in/b", "y\t2\n")
	// The last step fails, so that the run's uploads stay to be counted.
	s.write("flow.yaml", `steps:
  - {name: a, cache: true, input: in, mapper: 'printf m >> "$SITE/calls"; cat', reducer: sum}
  - {name: b, cache: true, output: s3://BUCKET/out, if_exists: overwrite, mapper: 'printf M >> "$SITE/calls"; cat'}
  - {name: c, run: "false"}`)
	want := func(calls string, uploads int, output string) {
		s.Helper()
		s.write("calls", "")
		run := s.exits(1, "run", "flow.yaml", "--json").run()
		got, uploaded := s.tree("s3://BUCKET/out")["part-00000"], s.objects(s.root.Uploads(run.ID))
		if s.read("calls") != calls || len(uploaded) != uploads || got != output {
			s.Fatalf("ran %q, uploaded %v and wrote %q", s.read("calls"), uploaded, got)
		}
	}
	want("mmM", 2, "x\t1\ny\t2\n")
	want("", 0, "x\t1\ny\t2\n")
	s.write("in/c", "x\t4\n")
	want("mM", 1, "x\t5\ny\t2\n")

	// The plan leaves two inputs at home, and the tasks then find their entries damaged.
	for _, entry := range s.objects(s.root.Join("cache")) {
		_, err := s.store.Put(s.Context(), entry.Path, []byte("damaged"), infra.Write{})
		s.check(err)
	}
	s.write("in/c", "x\t8\n")
	s.write("calls", "")
	s.exits(1, "run", "flow.yaml")
	if got := s.tree("s3://BUCKET/out")["part-00000"]; got != "x\t9\ny\t2\n" || strings.Count(s.read("calls"), "m") < 3 {
		s.Errorf("ran %q and wrote %q", s.read("calls"), got)
	}
}

func TestAFleetSeesAFileThatWasReplacedWithItsSizeAndTime(t *testing.T) {
	s := newSite(t)
	s.worker()
	replace := func(text string) {
		s.write("in/a", text)
		s.check(os.Chtimes(filepath.Join(s.dir, "in/a"), time.Time{}, time.Unix(1e9, 0)))
	}
	want := func(output, text string) {
		s.Helper()
		if got := s.tree("s3://BUCKET/" + output)["part-00000"]; got != text {
			s.Errorf("%s holds %q, not %q", output, got, text)
		}
	}
	s.write("detached.yaml", "steps: [{name: a, cache: true, input: in, output: s3://BUCKET/out, if_exists: overwrite, mapper: cat}]")
	for _, text := range []string{"1\n", "2\n"} {
		replace(text)
		s.awaitDetached(s.run("detached.yaml", "--detach").ID, "default")
		want("out", text)
	}

	s.write("twice.yaml", `steps:
  - {name: before, input: in, mapper: cat}
  - {name: replace, run: "cp -p in/a old; echo 3 > in/a; touch -r old in/a"}
  - {name: after, cache: true, input: in, output: s3://BUCKET/after, mapper: cat}`)
	s.run("twice.yaml")
	want("after", "3\n")
}
