package cluster

import (
	"bytes"
	"embed"
	"maps"
	"slices"
	"strings"
	"sync"
	"text/template"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/task"
)

//go:embed scripts/*.sh
var scriptFiles embed.FS

//go:embed scripts/builtin.py
var builtinScript []byte

var scripts = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"quote":  flow.ShellWord,
		"env":    envPrefix,
		"format": func() int { return task.Format },
	}).ParseFS(scriptFiles, "scripts/*.sh"))
})

// stepScript fills in step.sh, which runs on the primary machine.
type stepScript struct {
	Folder, WorkDir string
	Artifacts       []shipped
	Env             map[string]string
	OKExit          []int
	// Command is set if it cannot be given as the step's arguments.
	Command []string
}

// taskScript fills in task.sh, which Hadoop runs as mapper and as reducer.
type taskScript struct {
	Folder    string
	Artifacts []shipped
	Env       map[string]string
	// Mappers holds a shell line for each of the step's inputs.
	Mappers   []string
	Combiner  string
	KeyFields int
	// AfterMap and Reducer hold the name of a command, then its quoted words.
	AfterMap []string
	Reducer  string
	// OKExit left empty admits every exit code.
	OKExit  []int
	MapOnly bool
}

// actionScript fills in action.sh, which is one bootstrap action.
type actionScript struct {
	Name, Line, Report, Run string
	Artifacts               []shipped
	Env                     map[string]string
	// Allocations is written to AllocationFile, if set.
	Allocations, AllocationFile string
}

func render[T stepScript | taskScript | actionScript](name string, data T) ([]byte, error) {
	var script bytes.Buffer
	err := scripts().ExecuteTemplate(&script, name, data)
	return script.Bytes(), err
}

// envPrefix gives variables to one command, and not to the script's own tools.
func envPrefix(env map[string]string) string {
	words := []string{"env"}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		words = append(words, flow.ShellWord(name+"="+env[name]))
	}
	return strings.Join(words, " ")
}

// shellLine returns a command for bash -c. As on the other engines, a list's program may be a staged file.
func shellLine(command flow.Command, artifacts []shipped) string {
	if len(command.Args) == 0 {
		return command.Shell
	}
	args := slices.Clone(command.Args)
	if slices.ContainsFunc(artifacts, func(a shipped) bool { return a.Name == args[0] && a.Executable }) {
		args[0] = "./" + args[0]
	}
	return "exec -- " + flow.Command{Args: args}.String()
}
