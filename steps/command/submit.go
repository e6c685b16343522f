package command

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"

	"github.com/jobflow/jobflow/bootstrap/staging"
	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/steps"
	"github.com/jobflow/jobflow/steps/process"
)

// prepareSubmission makes spec run hadoop jar or spark-submit on local copies of the artifacts.
func (k kind) prepareSubmission(ctx context.Context, attempt *steps.Attempt, spec *process.Spec) error {
	job := attempt.Job
	tool := toolOf(&job.Step)
	program := process.LookPath(tool, attempt.Dir, attempt.Env)
	if program == "" {
		return &task.Failure{
			Class:   task.Fatal,
			Message: fmt.Sprintf("this step runs %s, which is not on PATH", tool),
			Hint:    "install it, or add its bin folder to PATH where the step runs, or run the flow with --engine emr",
		}
	}
	copies := map[string]string{}
	for i, artifact := range job.Artifacts {
		local, err := k.localCopy(ctx, attempt, artifact, strconv.Itoa(i))
		if err != nil {
			return err
		}
		copies[artifact.Name] = local
	}
	locate := func(artifact steps.Artifact) string { return copies[artifact.Name] }
	args, err := SubmitArgs(&job.Step, job.Artifacts, locate)
	if err != nil {
		return &task.Failure{Class: task.Fatal, Message: err.Error()}
	}
	// -libjars reaches the cluster's tasks, and this the main class.
	if classPath := steps.ClassPath(job.Artifacts, locate, process.Getenv(spec.Env, "HADOOP_CLASSPATH")); classPath != "" {
		spec.Env = append(spec.Env, "HADOOP_CLASSPATH="+classPath)
	}
	// spark-submit passes on a Python application's standard error as standard output.
	spec.LogStdout, spec.Chatter = job.Step.Spark != nil, regexp.MustCompile(`(?m)^[\d/-]+ [\d:,]+ INFO .*\n`)
	spec.Name, spec.Command = tool, flow.Command{Args: append([]string{program}, args[1:]...)}
	return nil
}

// localCopy returns a file that holds an artifact's stored bytes, under its FileName.
func (k kind) localCopy(ctx context.Context, attempt *steps.Attempt, artifact steps.Artifact, key string) (string, error) {
	if !attempt.Job.InPlace && !artifact.Unpacked() {
		return filepath.Join(attempt.Dir, artifact.Name), nil
	}
	local := filepath.Join(attempt.Temp, "artifacts", key, artifact.FileName())
	if err := os.MkdirAll(filepath.Dir(local), 0o755); err != nil {
		return "", err
	}
	return local, staging.Fetch(ctx, k.store, artifact, local)
}
