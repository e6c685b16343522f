// Package cache names, stores and checks what the tasks of steps with `cache: true`
// leave for later runs.
//
// Jobs that would do the same to the same split share a folder under the root's
// cache/. It holds an entry for each split, an entry for each part of a whole result,
// and notes that say when entries were last reused. cache/mentions/ holds the variables
// that each large artifact names. Anything may vanish at any time.
package cache

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/steps"
)

// revision must change whenever the same job would give other entries.
const revision = 2

// Keys names the entries of one job, relative to the root's cache.
type Keys struct {
	Folder string `json:"folder"`
	// Scratch holds the outputs that have a new path in every run. It is empty if the commands look at a split's path.
	Scratch string `json:"scratch,omitempty"`
	// Numbered says that they look at its number.
	Numbered bool `json:"numbered,omitempty"`
	// Unshared, if set, tells the user why no other run will have these keys.
	Unshared string `json:"unshared,omitempty"`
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

// The variables that hold a split's path, and its number.
var (
	pathVariables   = []string{"mapreduce_map_input_file", "map_input_file"}
	numberVariables = []string{"mapreduce_task_partition", "mapred_task_partition"}
)

// KeysOf returns the keys of a map-reduce job with those numbers of splits and reducers.
func (c Cache) KeysOf(ctx context.Context, job *steps.Job, splits, reducers int) (Keys, error) {
	r, values := recipeOf(job, reducers), varying(job, splits)
	// Setting a variable or a property is not looking at it, so only their values are searched.
	text, err := task.Encode(struct {
		Body            flow.MapReduce
		Mappers         []flow.Command
		Bootstrap       []flow.Action
		Env, Properties []string
	}{r.Body, mappersOf(&job.Step), r.Bootstrap.Actions, slices.Collect(maps.Values(r.Env)), slices.Collect(maps.Values(r.Properties))})
	if err != nil {
		return Keys{}, err
	}
	found, err := c.mentions(ctx, text, job.Artifacts)
	if err != nil {
		return Keys{}, err
	}
	// The step's env wins over these variables, and is in the recipe.
	for name := range r.Env {
		delete(found, name)
	}
	isFound := func(name string) bool { return found[name] != "" }
	maps.DeleteFunc(values, func(name, _ string) bool { return !isFound(name) })
	r.Mentioned = values
	encoded, err := task.Encode(r)
	scratch := c.Root.JobOutputs(job.Run) + "/"
	keys := Keys{Folder: digest(encoded), Numbered: slices.ContainsFunc(numberVariables, isFound), Unshared: unshared(job, scratch, values, found)}
	if !slices.ContainsFunc(pathVariables, isFound) {
		keys.Scratch = scratch
	}
	return keys, err
}

// unshared explains keys that later runs will not have.
func unshared(job *steps.Job, scratch string, values, found map[string]string) string {
	readsScratch := slices.ContainsFunc(job.Step.Input, func(in flow.Input) bool { return strings.HasPrefix(in.Path, scratch) })
	var names []string
	for _, name := range slices.Sorted(maps.Keys(found)) {
		value := values[name]
		if value == job.Run || strings.Contains(value, job.ID) || name == "JOBFLOW_RUN_TIME" && value != "" || readsScratch && slices.Contains(pathVariables, name) {
			names = append(names, name+" in "+found[name])
		}
	}
	if names == nil {
		return ""
	}
	return "later runs cannot use what this one caches, as its commands may read a variable that differs from run to run (" +
		strings.Join(names, ", ") + "): if they do not need it, set it to \"\" in `env`"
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
	source.Version = cmp.Or(s.File.Digest, source.Version)
	if inScratch, ok := strings.CutPrefix(source.Path, k.Scratch); ok && k.Scratch != "" {
		_, inOutput, _ := strings.Cut(inScratch, "/")
		source.Path = fmt.Sprint(s.File.Entry, ":", inOutput)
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
