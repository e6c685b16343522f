package command

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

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
	var classPath string
	for i, artifact := range job.Artifacts {
		local, err := k.localCopy(ctx, attempt, artifact, strconv.Itoa(i))
		if err != nil {
			return err
		}
		copies[artifact.Name] = local
		if artifact.Role == steps.RoleLibjar {
			classPath += local + ":"
		}
	}
	args, err := SubmitArgs(&job.Step, job.Artifacts, func(a steps.Artifact) string { return copies[a.Name] })
	if err != nil {
		return &task.Failure{Class: task.Fatal, Message: err.Error()}
	}
	if job.Step.Jar != nil && classPath != "" {
		// -libjars reaches the cluster's tasks, and this the main class.
		classPath += process.Getenv(spec.Env, "HADOOP_CLASSPATH")
		spec.Env = append(spec.Env, "HADOOP_CLASSPATH="+strings.TrimSuffix(classPath, ":"))
	}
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
