package hadoop

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/jobflow/jobflow/flow"
)

func TestCheckPlacesEachProblemOnce(t *testing.T) {
	bad := props{"mapred.max.map.failures.percent": "10"}
	f := &flow.Flow{
		Bootstrap: flow.Bootstrap{Properties: props{propScheduler: "com.example.Scheduler", propTimeout: "soon"}},
		Resources: flow.Resources{Properties: props{propMapAttempts: "${{ params.n }}", "fs.s3a.secret.key": "hunter2"}},
		Steps: []flow.Step{
			mapReduce(flow.MapReduce{Reducer: cat, SortBy: "-k2,2n"}, nil),
			{Steps: []flow.Step{mapReduce(flow.MapReduce{Reducer: cat, PartitionBy: "-kx"}, nil)}, Resources: flow.Resources{Properties: bad}},
			{Jar: &flow.Jar{Path: "a.jar"}, Resources: flow.Resources{Properties: bad}},
			mapReduce(flow.MapReduce{Reducer: cat, SortBy: "-k2,2n", KeyFields: 2}, nil),
			mapReduce(flow.MapReduce{Reducers: new(MaxReducers + 1)}, nil),
		},
	}
	problems := Check(f)
	var got []string
	for _, p := range problems {
		got = append(got, strings.Join(p.Path, " "))
	}
	want := []string{
		"bootstrap properties " + propScheduler,
		"bootstrap properties " + propTimeout,
		"properties fs.s3a.secret.key",
		"steps 0 sort_by",
		"steps 1 steps 0 partition_by",
		"steps 1 properties mapred.max.map.failures.percent",
		"steps 4 reducers",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("paths (-want +got):\n%s", diff)
	}
	if text := problems.Error(); !strings.Contains(text, "set key_fields: 2") || strings.Contains(text, "hunter2") {
		t.Errorf("want the fix and no secret in:\n%s", text)
	}
	if Normalize(f) == nil {
		t.Error("Normalize accepted the flow")
	}
}

func TestNormalizeSetsKeys(t *testing.T) {
	for _, scheduler := range []props{
		{"mapred.jobtracker.taskScheduler": "org.apache.hadoop.mapred.FairScheduler"},
		{propScheduler: "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler"},
	} {
		f := &flow.Flow{
			Bootstrap: flow.Bootstrap{Properties: scheduler, Pools: map[string]flow.Pool{"etl": {Weight: 3}}},
			Resources: flow.Resources{Properties: props{"mapred.submit.replication": "1", propStagingDir: "s3://b/j", propQueue: "root.etl"}},
			Steps: []flow.Step{
				{Run: cat},
				mapReduce(flow.MapReduce{}, props{"mapred.job.queue.name": "adhoc"}),
				{Pool: "default", Steps: []flow.Step{{Run: cat}}},
			},
		}
		if err := Normalize(f); err != nil {
			t.Fatal(err)
		}
		if f.Bootstrap.Scheduler != flow.Fair || f.Staging.Replication != flow.TierOneZone || f.Staging.Root != "s3://b/j" {
			t.Errorf("bootstrap %+v, staging %+v", f.Bootstrap, f.Staging)
		}
		pools := []string{f.Steps[0].Pool, f.Steps[1].Pool, f.Steps[2].Pool, f.Steps[2].Steps[0].Pool}
		diff := cmp.Diff([]string{"etl", "adhoc", "default", ""}, pools) +
			cmp.Diff(map[string]flow.Pool{"etl": {Weight: 3}, "adhoc": {Weight: 1}}, f.Bootstrap.Pools) +
			cmp.Diff(props{propQueue: "adhoc"}, f.Steps[1].Properties)
		if diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	}
}

func TestNormalizeKeepsWrittenKeys(t *testing.T) {
	f := &flow.Flow{
		Staging:   flow.Staging{Root: "/mine", Replication: flow.TierMultiRegion},
		Bootstrap: flow.Bootstrap{Scheduler: flow.FIFO, Properties: props{propScheduler: "FairScheduler", propReplication: "1", propStagingDir: "/other"}},
	}
	if err := Normalize(f); err != nil || f.Staging.Root != "/mine" || f.Staging.Replication != flow.TierMultiRegion || f.Bootstrap.Scheduler != flow.FIFO {
		t.Errorf("error %v, flow %+v", err, f)
	}
}
