package hadoop

import (
	"cmp"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps"
)

// Env holds the variables that Hadoop gives to all tasks of a job. It is safe for
// concurrent use.
type Env struct {
	// given is the step's own env, which wins over a property, as -cmdenv does.
	given          map[string]string
	maps, reducers []string
}

// TaskEnv prepares the environment of a job's processes. base is the attempt's own
// environment, and splits and reducers are the job's actual numbers of them.
func TaskEnv(job *steps.Job, base []string, splits, reducers int) *Env {
	properties := map[string]string{propJobName: job.Path, propQueue: cmp.Or(job.Step.Pool, "default")}
	maps.Copy(properties, withCurrentNames(job.Step.Properties))
	maps.Copy(properties, map[string]string{
		"mapreduce.job.id":        job.ID,
		"mapreduce.job.user.name": job.User,
		propMaps:                  strconv.Itoa(splits),
		propReducers:              strconv.Itoa(reducers),
		propOutputDir:             uri(job.Output),
	})
	if body := job.Step.MapReduce; body != nil && body.KeyFields > 0 {
		properties[propMapKeyFields] = strconv.Itoa(body.KeyFields)
	}

	e := &Env{given: job.Step.Env}
	shared := slices.Clone(base)
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		shared = e.add(shared, name, properties[name])
	}
	e.maps = e.addChildEnv(shared, properties, propMapEnv)
	e.reducers = e.addChildEnv(shared, properties, propReduceEnv)
	return e
}

// Map returns the whole environment of the mapper of one split. attempt.Index is
// the split's number in the job, and file is the location that the user knows.
func (e *Env) Map(attempt task.Attempt, file string, start, length int64) []string {
	env := e.addTask(e.maps, attempt, true)
	env = e.add(env, "mapreduce.map.input.file", uri(file))
	env = e.add(env, "mapreduce.map.input.start", strconv.FormatInt(start, 10))
	return e.add(env, "mapreduce.map.input.length", strconv.FormatInt(length, 10))
}

// Reduce returns the whole environment of the reducer of partition attempt.Index.
func (e *Env) Reduce(attempt task.Attempt) []string { return e.addTask(e.reducers, attempt, false) }

func (e *Env) addTask(shared []string, attempt task.Attempt, isMap bool) []string {
	const perTask = 14
	attempt.Kind = "r"
	if isMap {
		attempt.Kind = "m"
	}
	env := append(make([]string, 0, len(shared)+perTask), shared...)
	env = e.add(env, "mapreduce.task.id", attempt.TaskID())
	env = e.add(env, "mapreduce.task.attempt.id", attempt.ID())
	env = e.add(env, "mapreduce.task.partition", strconv.Itoa(attempt.Index))
	return e.add(env, "mapreduce.task.ismap", strconv.FormatBool(isMap))
}

// add appends a property under its current name and its old one.
func (e *Env) add(env []string, name, value string) []string {
	if strings.ContainsRune(value, 0) {
		return env // A NUL separator is valid, but no variable can hold it.
	}
	for _, name := range [...]string{name, oldNames()[name]} {
		variable := variableName(name)
		if _, given := e.given[variable]; variable != "" && !given {
			env = append(env, variable+"="+value)
		}
	}
	return env
}

// addChildEnv appends the variables that a property such as mapreduce.map.env lists
// ("A=1,PATH=$PATH:bin"), or that properties below it name (mapreduce.map.env.A).
func (e *Env) addChildEnv(shared []string, properties map[string]string, property string) []string {
	env := slices.Clone(shared)
	entries := strings.Split(cmp.Or(properties[property], properties[propChildEnv]), ",")
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		if variable, ok := strings.CutPrefix(name, property+"."); ok {
			entries = append(entries, variable+"="+properties[name])
		}
	}
	for _, entry := range entries {
		variable, value, ok := strings.Cut(strings.TrimSpace(entry), "=")
		if _, given := e.given[variable]; ok && !given {
			env = append(env, variable+"="+os.Expand(value, func(name string) string { return lookup(env, name) }))
		}
	}
	return env
}

func lookup(env []string, name string) string {
	for _, entry := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

func variableName(property string) string {
	return strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
			return r
		}
		return '_'
	}, property)
}

func uri(location string) string {
	if infra.IsRemote(location) {
		return location
	}
	return "file:" + location
}
