package hadoop

import (
	"strings"
	"testing"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/steps"
)

func TestTaskEnv(t *testing.T) {
	job := &steps.Job{ID: "job_1_0002", Path: "count", Output: "s3://b/out", Step: mapReduce(flow.MapReduce{}, props{
		"my.own-setting": "a b", "mapred.task.timeout": "5", "mine": "property", propDelimiter: "\x00",
		propMapEnv: "PATH=$PATH:bin,A=1", propReduceEnv + ".B": "2,3",
	})}
	job.Step.Env = props{"mine": "env"}
	env := TaskEnv(job, []string{"PATH=/bin", "mine=env"}, 9, 2)
	attempt := task.Attempt{Job: job.ID, Ref: task.Ref{Index: 3}, Number: 1}
	first := env.Map(attempt, "/in/a b.txt", 10, 20)
	env.Map(attempt, "s3://b/other", 0, 1)

	for _, c := range []struct {
		env  []string
		want props
	}{
		{first, props{
			"my_own_setting": "a b", "mapreduce_task_timeout": "5", "mapred_task_timeout": "5", "mine": "env",
			"mapreduce_job_id": "job_1_0002", "mapreduce_job_maps": "9", "mapred_reduce_tasks": "2", "mapred_output_dir": "s3://b/out",
			"mapred_task_id": "attempt_1_0002_m_000003_1", "mapreduce_task_id": "task_1_0002_m_000003", "mapreduce_task_ismap": "true",
			"map_input_file": "file:/in/a b.txt", "mapreduce_map_input_start": "10", "mapreduce_map_input_length": "20",
			"PATH": "/bin:bin", "A": "1", "B": "",
		}},
		{env.Reduce(attempt), props{
			"mapreduce_task_ismap": "false", "mapreduce_task_partition": "3", "mapreduce_task_attempt_id": "attempt_1_0002_r_000003_1",
			"map_input_file": "", "A": "", "B": "2,3",
		}},
	} {
		for name, want := range c.want {
			if got := lookup(c.env, name); got != want {
				t.Errorf("%s = %q; want %q", name, got, want)
			}
		}
		if strings.Contains(strings.Join(c.env, ""), "\x00") {
			t.Error("a variable holds a NUL, so no process could start")
		}
	}
}
