package cluster

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/steps"
	"github.com/jobflow/jobflow/steps/command"
	"github.com/jobflow/jobflow/steps/hadoop"
)

// prepareProgram makes a jar or Spark step run on the primary machine as it would on
// any other, among its artifacts. Its input and output are folders on S3, where the
// whole cluster can reach them.
func (s *submission) prepareProgram(script *stepScript, queue string) (err error) {
	step := s.job.Step
	if script.Artifacts, err = shipAll(s.job.Artifacts); err != nil {
		return err
	}
	step.Properties = hadoop.ForCluster(step.Properties, queue)
	if step.Spark != nil && queue != "" {
		step.Properties["spark.yarn.queue"] = queue
	}
	script.Env = map[string]string{}
	maps.Copy(script.Env, step.Env)
	script.Env["JOBFLOW_OUTPUT"] = s.at("output")
	script.Env["JOBFLOW_VALUES"] = path.Join(script.WorkDir, "values")
	if len(step.Input) > 0 || len(s.job.Files) > 0 {
		script.Env["JOBFLOW_INPUT"] = s.inputFolder()
	}

	var classPath []string
	s.command, err = command.SubmitArgs(&step, s.job.Artifacts, func(a steps.Artifact) string {
		if a.Unpacked() {
			return path.Join(script.WorkDir, "packed", a.Name, a.FileName())
		}
		local := path.Join(script.WorkDir, "files", a.Name)
		if a.Role == steps.RoleLibjar {
			classPath = append(classPath, local)
		}
		return local
	})
	if step.Jar != nil && len(classPath) > 0 {
		script.Env["HADOOP_CLASSPATH"] = strings.TrimSuffix(strings.Join(append(classPath, step.Env["HADOOP_CLASSPATH"]), ":"), ":")
	}
	return err
}

// inputFolder returns the step's one input folder if all of that is meant, else a folder of copies.
func (s *submission) inputFolder() string {
	step, files := s.job.Step, s.job.Files
	if len(step.Input) == 1 && len(step.Exclude) == 0 {
		folder := step.Input[0].Path
		if !slices.ContainsFunc(files, func(f task.File) bool { return f.Path != folder+"/"+f.Name }) && len(files) > 0 {
			return folder
		}
	}
	s.files[s.at("input", "_none")] = nil // A folder on S3 exists only while it holds something.
	for i, name := range command.InputNames(files) {
		s.copies[s.at("input", name)] = files[i].Object
	}
	return s.at("input")
}
