package cluster

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/steps"
)

func preview(t *testing.T, f *flow.Flow, job *steps.Job, inputs []task.File) Requests {
	t.Helper()
	e := New(nil, nil, Config{Root: "s3://b/root", Run: "run1", Flow: f})
	if _, err := e.Plan(t.Context(), job, inputs, 1); err != nil {
		t.Fatal(err)
	}
	requests, err := e.Preview(job)
	if err != nil {
		t.Fatal(err)
	}
	return requests
}

func TestClusterRequest(t *testing.T) {
	f := &flow.Flow{
		EMR: flow.EMR{Instances: 5, Spot: true},
		Bootstrap: flow.Bootstrap{
			Scheduler:  flow.Fair,
			Properties: map[string]string{"mapred.map.max.attempts": "2", "yarn.app.mapreduce.am.staging-dir": "s3://b/root", "mine": "1"},
			Actions:    []flow.Action{{Name: "packages"}},
		},
	}
	got, err := json.Marshal(preview(t, f, countJob(1), nil).RunJobFlow)
	want := strings.NewReplacer("\n", "", "\t", "").Replace(`{"Name":"jobflow run1","ReleaseLabel":"emr-7.10.0","LogUri":"s3://b/root/runs/run1/emr/logs/",
		"ServiceRole":"EMR_DefaultRole","JobFlowRole":"EMR_EC2_DefaultRole","Applications":[{"Name":"Hadoop"},{"Name":"Spark"}],
		"Instances":{"InstanceGroups":[
			{"InstanceRole":"MASTER","InstanceType":"m5.xlarge","Market":"ON_DEMAND","InstanceCount":1},
			{"InstanceRole":"CORE","InstanceType":"m5.xlarge","Market":"ON_DEMAND","InstanceCount":1},
			{"InstanceRole":"TASK","InstanceType":"m5.xlarge","Market":"SPOT","InstanceCount":3}],"KeepJobFlowAliveWhenNoSteps":true},
		"StepConcurrencyLevel":10,"AutoTerminationPolicy":{"IdleTimeout":1800},
		"BootstrapActions":[
			{"Name":"jobflow files","ScriptBootstrapAction":{"Path":"s3://b/root/runs/run1/emr/bootstrap-0.sh"}},
			{"Name":"packages","ScriptBootstrapAction":{"Path":"s3://b/root/runs/run1/emr/bootstrap-1.sh"}}],
		"Configurations":[
			{"Classification":"mapred-site","Properties":{"mapreduce.map.maxattempts":"2"}},
			{"Classification":"yarn-site","Properties":{
				"yarn.resourcemanager.scheduler.class":"` + fairScheduler + `",
				"yarn.scheduler.fair.allocation.file":"/var/tmp/jobflow-run1-pools.xml","yarn.scheduler.fair.user-as-default-queue":"false"}}],
		"Tags":[{"Key":"for-use-with-amazon-emr-managed-policies","Value":"true"},{"Key":"jobflow:run","Value":"run1"}]}`)
	if diff := cmp.Diff(want, string(got)); err != nil || diff != "" {
		t.Errorf("error %v (-want +got):\n%s", err, diff)
	}
}

// The test server runs jobflow in Hadoop's place, which forgives more than Hadoop does.
func TestStreamingLineIsHadoops(t *testing.T) {
	job := countJob(1)
	job.Step.Pool, job.Step.Properties = "etl", map[string]string{"mapred.submit.replication": "1", "mine": "a b"}
	job.Step.MapReduce = &flow.MapReduce{
		Combiner: flow.Command{Shell: "uniq"}, Reducer: flow.Command{Shell: "cat"}, Reducers: new(3),
		KeyFields: 2, SortBy: "-k2,2 -rn", PartitionBy: "-k1,1", Compress: "gzip", Split: flow.Split{Max: 4},
	}
	job.Artifacts = []steps.Artifact{
		{Role: steps.RoleFile, Name: "a b.py", SHA256: "aa", Copies: []string{"s3://b/root/artifacts/aa"}},
		{Role: steps.RoleArchive, Name: "venv", Source: "/v.tar.gz", SHA256: "bb", Copies: []string{"s3://b/root/artifacts/bb"}},
	}
	requests := preview(t, &flow.Flow{EMR: flow.EMR{Cluster: "j-1"}}, job, files("s3://b/in/a", "s3://b/in/[b].gz", "s3://b/in/a"))
	got := strings.ReplaceAll(strings.Join(requests.AddJobFlowSteps[0].Steps[0].HadoopJarStep.Args[3:], " "), job.Scratch+"/emr-1", "@")
	want := strings.Join(strings.Fields(`@/step.sh hadoop-streaming
		-D mapreduce.input.fileinputformat.split.minsize=4 -D mapreduce.job.maps=8 -D mapreduce.job.name=count
		-D mapreduce.job.output.key.comparator.class=org.apache.hadoop.mapred.lib.KeyFieldBasedComparator
		-D mapreduce.job.queuename=etl -D mapreduce.map.maxattempts=4 -D mapreduce.output.fileoutputformat.compress=true
		-D mapreduce.output.fileoutputformat.compress.codec=org.apache.hadoop.io.compress.GzipCodec
		-D mapreduce.partition.keycomparator.options=-k2,2nr -k1 -D mapreduce.partition.keypartitioner.options=-k1,1
		-D mapreduce.reduce.maxattempts=4 -D mine=a b -D stream.jobconf.truncate.limit=100000 -D stream.map.input.ignoreKey=true
		-D stream.num.map.output.key.fields=2 -D stream.reduce.output=keyonlytext
		-files @/jobflow-task.sh,@/jobflow-inputs,s3://b/root/artifacts/aa#jobflow-aa -archives @/jobflow-bb.tgz
		-input s3://b/in/a,@/input/1.gz,@/input/2 -output @/output -mapper bash jobflow-task.sh map -reducer bash jobflow-task.sh reduce
		-numReduceTasks 3 -partitioner org.apache.hadoop.mapred.lib.KeyFieldBasedPartitioner`), " ")
	if diff := cmp.Diff(want, got); diff != "" || requests.RunJobFlow != nil || requests.AddJobFlowSteps[0].Cluster != "j-1" {
		t.Errorf("%+v (-want +got):\n%s", requests, diff)
	}
}

func TestLargeJobsFitAStep(t *testing.T) {
	var paths []string
	for i := range 20_000 {
		paths = append(paths, fmt.Sprint("s3://b/in/", i))
	}
	job := countJob(1)
	job.Path = strings.Repeat("é\n", 500)
	for _, value := range []string{"short", strings.Repeat("long", 5000), "\x01"} {
		job.Step.Properties = map[string]string{"mine": value}
		step := preview(t, &flow.Flow{}, job, files(paths...)).AddJobFlowSteps[0].Steps[0]
		text := step.HadoopJarStep.Jar + strings.Join(step.HadoopJarStep.Args, "")
		if len(text) > 10240 || len(step.Name) > 256 || strings.ContainsAny(text+step.Name, "\x01\n") || strings.Contains(text, "hadoop-streaming") != (value == "short") {
			t.Errorf("with a property of %d bytes: %.300q", len(value), fmt.Sprint(step))
		}
	}
}

func TestMapOnlyPartsAreNumberedInInputOrder(t *testing.T) {
	r := newRegion(t)
	s := &submission{job: countJob(1), number: 1}
	// Hadoop's partition, the file's position and the split's start.
	for _, name := range []string{"0-2-0", "1-2-100", "2-10-0", "3-2-20", "4-1-0"} {
		s.files = map[string][]byte{s.at("splits", name): nil}
		if err := r.engine().storeFiles(t.Context(), s.files, nil); err != nil {
			t.Fatal(err)
		}
	}
	parts := []task.Part{{Name: "part-00000.gz"}, {Name: "part-00001.gz"}, {Name: "part-00002.gz"}, {Name: "part-00004.gz"}}
	err := r.engine().numberInInputOrder(t.Context(), s, parts)
	want := []task.Part{{Name: "part-00001.gz"}, {Name: "part-00003.gz"}, {Name: "part-00004.gz"}, {Name: "part-00000.gz"}}
	if diff := cmp.Diff(want, parts); err != nil || diff != "" {
		t.Errorf("error %v (-want +got):\n%s", err, diff)
	}
}

func TestCheck(t *testing.T) {
	ranged := flow.Step{Fleet: "gpu", MapReduce: &flow.MapReduce{PartitionBy: "range"}, Resources: flow.Resources{Archives: []string{"a.zip", "b.tar.zst#b"}}}
	actions := make([]flow.Action, 16)
	for want, f := range map[string]flow.Flow{
		"":                                      {Steps: []flow.Step{{Fleet: "gpu", Run: flow.Command{Shell: "true"}}}, EMR: flow.EMR{Release: "emr-5.36.0"}},
		"secrets emr.release":                   {Secrets: []string{"TOKEN"}, EMR: flow.EMR{Release: "emr-6.0.0"}},
		"bootstrap.actions bootstrap.scheduler": {EMR: flow.EMR{Cluster: "j-1"}, Bootstrap: flow.Bootstrap{Scheduler: flow.Fair, Actions: actions[:1]}},
		"bootstrap.actions bootstrap.pools.a.max": {Bootstrap: flow.Bootstrap{Actions: actions, Pools: map[string]flow.Pool{"a": {Max: 1}}}},
		"bootstrap.pools.a.b":                     {Bootstrap: flow.Bootstrap{Scheduler: flow.Fair, Pools: map[string]flow.Pool{"a.b": {}}}},
		"steps.0.steps.0.archives.1 steps.0.steps.0.fleet steps.0.steps.0.partition_by": {Steps: []flow.Step{{Steps: []flow.Step{ranged}}}},
	} {
		var got []string
		for _, problem := range Check(&f) {
			got = append(got, strings.Join(problem.Path, "."))
		}
		if !slices.Equal(got, strings.Fields(want)) {
			t.Errorf("got %q; want %q", got, want)
		}
	}
}
