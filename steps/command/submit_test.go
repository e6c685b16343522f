package command

import (
	"os"
	"strings"
	"testing"

	"github.com/jobflow/jobflow/bootstrap/staging"
	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/steps"
)

func TestSubmitArgs(t *testing.T) {
	resources := flow.Resources{
		Files:      []string{"a, b.txt", "hdfs:///geo.db#geo"},
		Properties: map[string]string{"mapreduce.job.reduces": "2", "spark.x": "outer"},
	}
	artifacts := []steps.Artifact{
		{Role: steps.RoleFile, Name: "a, b.txt"},
		{Role: steps.RoleFile, Name: "lib", Folder: true},
		{Role: steps.RoleArchive, Name: "env", Source: "/flow/venv.tgz"},
		{Role: steps.RoleLibjar, Name: "udf.jar"},
	}
	const files, archives = "hdfs:///geo.db#geo,s3://b/a%2C%20b.txt", "s3://b/lib.tar#lib,s3://b/venv.tgz#env"
	for _, c := range []struct {
		step      flow.Step
		artifacts []steps.Artifact
		want      string
	}{
		{
			flow.Step{Resources: resources, Jar: &flow.Jar{Path: "app.jar", Class: "Main", Args: []string{"in", "out"}}},
			append([]steps.Artifact{{Role: steps.RoleProgram, Name: "app.jar"}}, artifacts...),
			"hadoop jar s3://b/app.jar Main -D mapreduce.job.reduces=2 -D spark.x=outer -files " + files + " -archives " + archives + " -libjars s3://b/udf.jar in out",
		},
		{
			flow.Step{Resources: resources, Spark: &flow.Spark{App: "hdfs:///app.jar", Class: "Main", Args: []string{"-v"}, Conf: map[string]string{"spark.x": "inner"}}},
			artifacts,
			"spark-submit --class Main --conf spark.hadoop.mapreduce.job.reduces=2 --conf spark.x=inner --files " + files + " --archives " + archives + " --jars s3://b/udf.jar hdfs:///app.jar -v",
		},
		{flow.Step{Spark: &flow.Spark{App: "app.py"}}, nil, ""},
	} {
		args, err := SubmitArgs(&c.step, c.artifacts, func(a steps.Artifact) string { return "s3://b/" + a.FileName() })
		if got := strings.Join(args, " "); got != c.want || (err != nil) != (c.want == "") {
			t.Errorf("%v:\n got %s\nwant %s", err, got, c.want)
		}
	}
}

func TestAJarRunsWithItsStagedFiles(t *testing.T) {
	for _, inPlace := range []bool{true, false} {
		f := newFixture(t, flow.Step{Jar: &flow.Jar{Path: "s3://b/app.jar"}, Resources: flow.Resources{Files: []string{"lib"}, Libjars: []string{"udf.jar"}}})
		f.put("s3://b/app.jar", "app ")
		f.put(f.dir+"/udf.jar", "udf ")
		f.put(f.dir+"/lib/inside", "")
		tools := t.TempDir()
		const hadoop = "#!/bin/sh\narchive=${4#file://}\ncat $2 ${6#file://} $HADOOP_CLASSPATH\ntar tf ${archive%#lib}\n"
		f.must(os.WriteFile(tools+"/hadoop", []byte(hadoop), 0o755))
		f.attempt.Env = []string{"PATH=" + tools + ":" + os.Getenv("PATH")}

		job := f.attempt.Job
		var err error
		job.Artifacts, err = staging.NewStager(f.store, "s3://b/root", flow.Staging{}).Stage(t.Context(), f.dir, &job.Step)
		f.must(err)
		if job.InPlace = inPlace; !inPlace {
			f.attempt.Dir = t.TempDir()
			release, err := staging.NewCache(f.store, t.TempDir(), 0).Link(t.Context(), job.Artifacts, f.attempt.Dir)
			f.must(err)
			t.Cleanup(release)
		}
		if _, err := f.run(); err != nil || f.stdout.String() != "app udf udf inside\n" {
			t.Errorf("in place %v: printed %q, %v", inPlace, &f.stdout, err)
		}
	}
}

func TestAMissingToolIsFatal(t *testing.T) {
	f := newFixture(t, flow.Step{Spark: &flow.Spark{App: "hdfs:///app.py"}})
	f.attempt.Env = []string{"PATH=" + t.TempDir()}
	if _, err := f.run(); err == nil || task.FailureOf(err, task.Transient).Class != task.Fatal || !strings.Contains(err.Error(), "spark-submit, which is not on PATH") {
		t.Errorf("got %v", err)
	}
}
