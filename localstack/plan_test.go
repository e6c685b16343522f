package localstack

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/jobflow/jobflow/flow/journal"
	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/flow/plan"
	"github.com/jobflow/jobflow/infra/local"
	"github.com/jobflow/jobflow/steps/cluster"
)

// plan returns a flow's plan, which must not have changed anything.
func (s *site) plan(args ...string) *plan.Plan {
	s.Helper()
	s.proxy.Reset()
	planned := decode[*plan.Plan](s.exits(0, append([]string{"plan", "--json"}, args...)...))
	for _, request := range s.proxy.Log() {
		reads := slices.ContainsFunc([]string{"Get", "Head", "List", "Receive"}, func(verb string) bool { return strings.HasPrefix(request.Operation, verb) })
		if !reads && !strings.Contains(request.Key, ",worker,") {
			s.Errorf("plan called %s on %s", request.Operation, request.Key)
		}
	}
	return planned
}

// holdToEstimate runs a flow, and compares its requests with what was estimated before it ran. What
// only the run can tell, its time and its loop's rounds, goes into the estimate as it turned out.
func (s *site) holdToEstimate(args ...string) {
	s.Helper()
	rounds := 1
	if slices.ContainsFunc(s.plan(args...).Steps, func(step plan.Step) bool { return step.Loop != nil }) {
		for _, step := range s.local().run(args...).Steps {
			rounds = max(rounds, step.Iterations)
		}
	}
	estimate := s.plan(append([]string{"--rounds", strconv.Itoa(rounds)}, args...)...).Estimate
	s.proxy.Reset()
	run := s.run(args...)
	counted := float64(len(s.proxy.Log()))
	expected := estimate.Work.Total + estimate.PerMinute.Total*run.Ended.Sub(run.Started).Minutes()
	s.Logf("estimated %.0f requests (%.0f for the work), and counted %.0f", expected, estimate.Work.Total, counted)
	// A server that stalls delays the periodic requests, so only those of the first seconds must have been made.
	least := estimate.Work.Total + estimate.PerMinute.Total*min(run.Ended.Sub(run.Started), 3*time.Second).Minutes()
	if expected < 0.75*counted || least > 1.25*counted {
		s.Errorf("that is more than 25%% off: %+v against %v", estimate.Work, s.proxy.Counts())
	}
}

// spellOutAddedSteps replaces a driver by the steps that it adds, which no plan can know.
func (s *site) spellOutAddedSteps() {
	root := s.TempDir()
	run, _, err := journal.Load(s.Context(), local.NewStore(), layout.Root(root), s.with("JOBFLOW_ROOT="+root).run(exampleArgs...).ID)
	s.check(err)
	f := *run.Submission.Flow
	f.Steps = nil
	for _, addition := range run.Additions {
		f.Steps = append(f.Steps, addition.Steps...)
	}
	text, err := f.YAML()
	s.check(err)
	s.write("flow.yaml", string(text))
}

func TestPlanEstimatesTheExamples(t *testing.T) {
	forEachExample(t, func(s *site) {
		if strings.Contains(s.read("drive.sh"), "add-steps") {
			s.spellOutAddedSteps()
		}
		s.worker("--slots", "4")
		s.holdToEstimate(exampleArgs...)
	})
}

func TestPlanEstimatesAJobWithinS3(t *testing.T) {
	s := newSite(t)
	for i := range 12 {
		var lines strings.Builder
		for line := range 10_000 {
			fmt.Fprintf(&lines, "%d-%d\tvalue\n", line, i)
		}
		s.write(fmt.Sprintf("s3://BUCKET/in/%d", i), lines.String())
	}
	s.write("flow.yaml", "steps: [{name: sort, input: s3://BUCKET/in, output: s3://BUCKET/out, reducer: identity, reducers: 4}]")
	s.workers(2, "--slots", "2")
	s.holdToEstimate("flow.yaml")
}

// runIDs matches the ids that are new for each run.
var runIDs = regexp.MustCompile(`\d{8}-\d{6}-\d{3}-\w{8}|job_\d+_\d+`)

func TestPlanShowsTheRequestsThatEMRGets(t *testing.T) {
	s := newSite(t)
	server := s.withEMR()
	s.write("in.txt", "a\t1\n")
	s.write("map.sh", "cat")
	s.write("flow.yaml", `
emr: {instances: 5}
files: [map.sh]
env: {REGION: eu}
steps:
  - {name: count, input: in.txt, output: s3://BUCKET/out, mapper: sh map.sh, reducer: sum}
  - {name: again, reducer: sum}`)
	args := append([]string{"--engine", "emr"}, exampleArgs...)
	emr := s.plan(args...).EMR
	if len(server.Clusters()) > 0 || len(emr.AddJobFlowSteps) != 1 || !slices.Equal(emr.Later, []string{"again"}) {
		t.Fatalf("got %+v, and %d clusters", emr, len(server.Clusters()))
	}
	s.run(args...)
	got := server.Clusters()[0]
	var started cluster.RunJobFlow
	s.check(json.Unmarshal(got.Request, &started))
	sameButForIDs := cmpopts.AcyclicTransformer("ids", func(text string) string { return runIDs.ReplaceAllString(text, "ID") })
	if diff := cmp.Diff(*emr.RunJobFlow, started, sameButForIDs) + cmp.Diff(emr.AddJobFlowSteps[0].Steps[0].HadoopJarStep.Args, got.Steps[0].Args, sameButForIDs); diff != "" {
		t.Errorf("(-planned +sent):\n%s", diff)
	}
}
