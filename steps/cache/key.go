// Package cache names, stores and checks what the tasks of steps with `cache: true`
// leave for later runs.
//
// Jobs that would do the same to the same split share a folder under the root's
// cache/. It holds an entry for each split, an entry for each part of a whole result,
// and notes that say when entries were last reused. Anything may vanish at any time.
package cache

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps"
)

// revision must change whenever the same job would give other entries.
const revision = 1

// Keys names the entries of one job, relative to the root's cache.
type Keys struct {
	Folder string `json:"folder"`
	// Located and Numbered say that the commands look at a split's path, and at its number.
	Located  bool `json:"located,omitempty"`
	Numbered bool `json:"numbered,omitempty"`
}

// recipe is all that decides what a job makes of a split.
type recipe struct {
	Revision, Reducers int
	Body               flow.MapReduce
	OKExit             []int
	Env, Properties    map[string]string
	Secrets            []string
	Artifacts          []steps.Artifact
	Bootstrap          steps.Bootstrap
	// Dir is set if the commands run in it.
	Dir string
	// Mentioned holds what the variables that differ between runs stand for, if the commands look at them.
	Mentioned map[string]string
}

// runVariables are those of a job's Env that would keep any two runs from sharing.
var runVariables = [...]string{"JOBFLOW_RUN_ID", "JOBFLOW_RUN_TIME", "JOBFLOW_STEP"}

// varying gives, for each variable that differs between runs, something that changes when it does.
func varying(job *steps.Job, splits int) map[string]string {
	values := map[string]string{
		"JOBFLOW_ATTEMPT_ID": job.ID,
		"mapreduce_job_id":   job.ID, "mapred_job_id": job.ID,
		"mapreduce_task_id": job.ID, "mapred_tip_id": job.ID,
		"mapreduce_task_attempt_id": job.ID, "mapred_task_id": job.ID,
		"mapreduce_job_name": job.Path, "mapred_job_name": job.Path,
		"mapreduce_job_maps": strconv.Itoa(splits), "mapred_map_tasks": strconv.Itoa(splits),
		"mapreduce_output_fileoutputformat_outputdir": job.Output, "mapred_output_dir": job.Output,
		"mapreduce_job_user_name": job.User, "mapreduce_job_queuename": job.Step.Pool,
	}
	for _, name := range runVariables {
		values[name] = job.Step.Env[name]
	}
	return values
}

// The endings that a variable's old and current names share.
const (
	pathVariable   = "map_input_file"
	numberVariable = "_task_partition"
)

// KeysOf returns the keys of a map-reduce job with those numbers of splits and reducers.
func KeysOf(ctx context.Context, store infra.Reader, job *steps.Job, splits, reducers int) (Keys, error) {
	r, values := recipeOf(job, reducers), varying(job, splits)
	texts, err := task.Encode(struct {
		Recipe  recipe
		Mappers []flow.Command
	}{r, mappersOf(&job.Step)})
	if err != nil {
		return Keys{}, err
	}
	found, err := mentions(ctx, store, texts, job.Artifacts, append(slices.Collect(maps.Keys(values)), pathVariable, numberVariable))
	if err != nil {
		return Keys{}, err
	}
	maps.DeleteFunc(values, func(name, _ string) bool { return !found[name] })
	r.Mentioned = values
	encoded, err := task.Encode(r)
	return Keys{Folder: digest(encoded), Located: found[pathVariable], Numbered: found[numberVariable]}, err
}

func recipeOf(job *steps.Job, reducers int) recipe {
	r := recipe{
		Revision: revision, Reducers: reducers, Body: *job.Step.MapReduce, OKExit: job.Step.OKExit,
		Env: maps.Clone(job.Step.Env), Properties: job.Step.Properties, Secrets: job.Secrets,
		Artifacts: contentOf(job.Artifacts), Bootstrap: job.Bootstrap,
	}
	r.Bootstrap.Artifacts = contentOf(job.Bootstrap.Artifacts)
	for _, name := range runVariables {
		delete(r.Env, name)
	}
	if job.InPlace {
		r.Dir = job.Dir
	}
	return r
}

// contentOf leaves out where artifacts came from and went, which a task cannot see.
func contentOf(artifacts []steps.Artifact) []steps.Artifact {
	var seen []steps.Artifact
	for _, artifact := range artifacts {
		artifact.Source, artifact.Copies = "", nil
		seen = append(seen, artifact)
	}
	return seen
}

func mappersOf(step *flow.Step) (mappers []flow.Command) {
	for _, input := range step.Input {
		mappers = append(mappers, input.Mapper)
	}
	return mappers
}

// Split names the entry of the job's split with that number, which that mapper reads.
func (k Keys) Split(s task.Split, number int, mapper flow.Command) string {
	source := s.File.Source()
	if s.File.Digest != "" {
		source.Version = s.File.Digest
		if !k.Located {
			source.Path = fmt.Sprint(s.File.Entry, ":", path.Base(source.Path))
		}
	}
	if !k.Numbered {
		number = 0
	}
	return k.Folder + "/" + digest(fmt.Appendf(nil, "%q %q %d %d %d %d %q %q",
		source.Path, source.Version, source.Size, s.Offset, s.Length, number, mapper.Shell, mapper.Args))
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:16])
}
