package localstack

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/localstack/fakeemr"
)

// withEMR gives the site's processes a test EMR server, whose clusters run jobflow streaming in Hadoop's place.
func (s *site) withEMR() *fakeemr.Server {
	path := filepath.Dir(binary) + string(filepath.ListSeparator) + os.Getenv("PATH")
	server := fakeemr.Start(s.T, fakeemr.Config{Store: s.store, Env: append(s.server.Env(), "PATH="+path, "SITE="+s.dir)})
	s.env = append(s.env, "AWS_ENDPOINT_URL_EMR="+server.URL, "JOBFLOW_EMR_PACE=10ms")
	return server
}

// onlyCluster checks that one cluster was ever started, and how it stands.
func (s *site) onlyCluster(server *fakeemr.Server, state string, steps int) fakeemr.Cluster {
	s.Helper()
	clusters := server.Clusters()
	if len(clusters) != 1 || !strings.HasPrefix(clusters[0].State, state) || len(clusters[0].Steps) != steps {
		s.Fatalf("want one cluster, %s, with %d steps; have %+v", state, steps, clusters)
	}
	return clusters[0]
}

// Hadoop counts its own tasks and records differently; users' counters must agree.
func withoutFrameworkCounters(a answer) answer {
	for _, counters := range a.Counters {
		delete(counters, "jobflow")
	}
	return a
}

func TestExamplesGiveTheLocalAnswerOnEMR(t *testing.T) {
	forEachExample(t, func(s *site) {
		want := s.takeAnswer(s.local().run(exampleArgs...))
		server := s.withEMR()
		got := s.takeAnswer(s.run(append([]string{"--engine", "emr"}, exampleArgs...)...))
		s.same(withoutFrameworkCounters(want), withoutFrameworkCounters(got))
		if clusters := server.Clusters(); len(clusters) > 1 || len(clusters) == 1 && !strings.HasPrefix(clusters[0].State, "TERMINAT") {
			s.Errorf("want at most one cluster, which has ended; have %+v", clusters)
		}
	})
}

func TestEMRBuiltInsPassOverBlankLines(t *testing.T) {
	s := newSite(t)
	s.withEMR()
	s.write("in.txt", "LongValueSum:a\t1\n\n \t \nLongValueSum:a\t2\n")
	s.write("flow.yaml", `steps: [{name: a, input: in.txt, output: sum, reducer: sum}, {name: b, needs: [], input: in.txt, output: aggregate, reducer: aggregate}]`)
	s.run("flow.yaml", "--engine", "emr")
	if got := s.read("sum/part-00000") + s.read("aggregate/part-00000"); got != "LongValueSum:a\t3\na\t3\n" {
		s.Errorf("the outputs are %q", got)
	}
}

// heldJob is a job whose mapper says that it has started, and waits for the file go.
const heldJob = `
  - name: held
    input: in.txt
    output: s3://BUCKET/out
    mapper: touch "$SITE/started"; until test -e "$SITE/go"; do sleep 0.05; done; cat
    reducer: sum
`

func (s *site) startHeldJob(settings string) *process {
	s.write("in.txt", "a\t1\na\t2\n")
	s.write("flow.yaml", settings+"\nsteps:"+heldJob)
	run := s.start("run", "flow.yaml", "--engine", "emr")
	s.await("the mapper starts", func() bool {
		_, err := os.Stat(filepath.Join(s.dir, "started"))
		return err == nil || run.ended()
	})
	return run
}

func (s *site) wantHeldJobsOutput() {
	s.Helper()
	if files := s.tree("s3://BUCKET/out"); files["part-00000"] != "a\t3\n" || len(files) != 2 {
		s.Errorf("the output is %q", files)
	}
}

func TestEMRRunsStepsSideBySideThroughThrottlingAndLostReplies(t *testing.T) {
	s := newSite(t)
	server := s.withEMR()
	for _, operation := range []string{"RunJobFlow", "AddJobFlowSteps", "ListSteps", "TerminateJobFlows"} {
		server.Throttle(operation, 2)
		server.LoseReply(operation)
	}
	run := s.startHeldJob("bootstrap: {scheduler: fair, pools: {etl: {weight: 3}}}")
	s.write("more.yaml", `[{name: release, pool: etl, input: in.txt, mapper: 'touch "$SITE/go"; cat'}]`)
	s.exits(0, "add-steps", "last", "more.yaml", "--wait")
	run.exits(0)
	s.wantHeldJobsOutput()
	if cluster := s.onlyCluster(server, "TERMINAT", 2); !strings.Contains(cluster.Allocations, `"etl"`) {
		t.Errorf("the allocation file is %q", cluster.Allocations)
	}
}

func TestEMRResumeMakesNoSecondClusterOrStep(t *testing.T) {
	s := newSite(t)
	server := s.withEMR()
	s.startHeldJob("").kill()
	if cluster := s.onlyCluster(server, "", 1); !strings.Contains(string(cluster.Request), "IdleTimeout") {
		t.Errorf("the cluster would never end by itself: %s", cluster.Request)
	}
	s.write("go", "")
	s.exits(0, "resume", "last")
	s.wantHeldJobsOutput()
	s.onlyCluster(server, "TERMINAT", 1)
}

func TestEMRInterruptEndsOnlyAClusterThatTheRunStarted(t *testing.T) {
	t.Parallel()
	for _, joined := range []bool{false, true} {
		t.Run("", func(t *testing.T) {
			s := newSite(t)
			server, settings := s.withEMR(), ""
			if joined {
				settings = "emr: {cluster: " + server.AddCluster() + "}"
			}
			run := s.startHeldJob(settings)
			run.signal(syscall.SIGINT)
			run.exits(130)
			cluster := s.onlyCluster(server, "", 1)
			if strings.HasPrefix(cluster.State, "TERMINAT") == joined || !strings.HasPrefix(cluster.Steps[0].State, "CANCEL") {
				t.Errorf("joined is %t, and the cluster is %+v", joined, cluster)
			}
		})
	}
}

func TestEMRClusterThatDiesFailsTheRunUntilItIsResumed(t *testing.T) {
	s := newSite(t)
	server := s.withEMR()
	run := s.startHeldJob("")
	server.Kill()
	run.exits(1).says(server.Clusters()[0].ID)
	s.write("go", "")
	s.exits(0, "resume", "last")
	s.wantHeldJobsOutput()
}

func TestEMRFailuresComeBackWithTheirCause(t *testing.T) {
	s := newSite(t)
	server := s.withEMR()
	s.write("in.txt", "a\n")
	s.write("refused.yaml", "steps: [{name: sort, input: in.txt, reducer: cat, partition_by: range}]")
	s.exits(2, "run", "refused.yaml", "--engine", "emr").says("refused.yaml:1:")
	if len(server.Clusters()) > 0 {
		t.Fatal("a cluster was started for a flow that EMR cannot run")
	}

	s.write("mapper.yaml", "steps: [{name: map, input: in.txt, attempts: 1, mapper: echo no such column >&2; exit 3}]")
	if step := s.exits(1, "run", "mapper.yaml", "--engine", "emr", "--json").run().Steps[0]; step.State != flow.Failed || !strings.Contains(step.Error.Stderr, "no such column") {
		t.Errorf("the step is %s with %+v", step.State, step.Error)
	}
	s.write("bootstrap.yaml", "bootstrap: {actions: [{name: packages, run: echo no mirror >&2; exit 7}]}\nsteps: [{name: map, input: in.txt, mapper: cat}]")
	run := s.exits(1, "run", "bootstrap.yaml", "--engine", "emr")
	run.says("packages")
	run.says("no mirror")
	if slices.ContainsFunc(server.Clusters(), func(c fakeemr.Cluster) bool { return !strings.HasPrefix(c.State, "TERMINAT") }) {
		t.Errorf("a failed run has left a cluster: %+v", server.Clusters())
	}
}
