package cluster

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"maps"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps/fold"
	"github.com/jobflow/jobflow/steps/hadoop"
	"github.com/jobflow/jobflow/steps/keyspec"
	"github.com/jobflow/jobflow/steps/mapreduce"
	"github.com/jobflow/jobflow/steps/split"
)

const (
	// maxInputText is the longest list of inputs that is given as an argument, and not in a file.
	maxInputText = 4000
	inputsFile   = "inputs.xml"
	identity     = "identity"
)

// prepareStreaming makes a map-reduce step a hadoop-streaming line. Its commands run
// through task.sh, which gives them what the other engines do.
func (s *submission) prepareStreaming(inputs []task.File, queue string) error {
	step := &s.job.Step
	settings, err := clusterSettings(step, inputs)
	if err != nil {
		return err
	}
	s.attempts, s.mapOnly = min(settings.MapAttempts, settings.ReduceAttempts), settings.Reducers == 0
	script, err := s.taskScript(&settings)
	if err != nil {
		return err
	}
	commands := []string{"-mapper", "bash jobflow-task.sh map"}
	if !s.mapOnly {
		commands = append(commands, s.planReduce(&script, &settings)...)
	}
	if s.files[s.at("jobflow-task.sh")], err = render("task.sh", script); err != nil {
		return err
	}

	job := settings.ForStreaming(hadoop.ForCluster(step.Properties, queue), split.Size(inputs))
	job.Properties["mapreduce.job.name"] = cmp.Or(job.Properties["mapreduce.job.name"], shorten(s.job.Path, ""))
	s.command = []string{"hadoop-streaming"}
	for _, name := range slices.Sorted(maps.Keys(job.Properties)) {
		s.command = append(s.command, "-D", name+"="+job.Properties[name])
	}
	paths := s.listInputs(inputs)
	s.command = append(s.command, s.shipToTasks(script.Artifacts)...)
	inputArgs, err := s.inputArgs(paths)
	s.command = slices.Concat(s.command, inputArgs, []string{"-output", s.at("output")}, commands, job.Options)
	return err
}

// clusterSettings settles what the other engines settle when they plan.
func clusterSettings(step *flow.Step, inputs []task.File) (hadoop.Settings, error) {
	settings, err := hadoop.SettingsOf(step)
	if err != nil {
		return settings, err
	}
	if err := split.Check(inputs); err != nil {
		return settings, err
	}
	if settings.Reducers == flow.AutoReducers {
		settings.Reducers = mapreduce.AutoReducers(inputs)
	}
	if len(settings.SortBy) > 0 {
		// Keys that compare equal are ordered by their bytes, where Hadoop would mix their records.
		settings.SortBy = append(settings.SortBy, keyspec.Key{StartField: 1, StartChar: 1})
	}
	// Splits show in the output only of a map-only job; otherwise Hadoop's larger ones are quicker.
	given := settings.Split != flow.Split{} || settings.Maps > 0
	if settings.InputFormat == hadoop.NLineInput || settings.Reducers > 0 && !given {
		settings.Split.Block = 0
		return settings, nil
	}
	splits, err := split.BySize(inputs, settings.Split, settings.Maps)
	settings.Split.Block = splitSize(splits)
	return settings, err
}

// splitSize returns the size at which the largest file is cut, or else one that cuts none.
func splitSize(splits []task.Split) int64 {
	var cut, longest int64
	for _, s := range splits {
		if longest = max(longest, s.Length); s.Offset == 0 && s.Length < s.File.Size {
			cut = max(cut, s.Length)
		}
	}
	return cmp.Or(cut, longest)
}

func (s *submission) taskScript(settings *hadoop.Settings) (script taskScript, err error) {
	step := &s.job.Step
	script = taskScript{Folder: s.at(), Env: step.Env, KeyFields: settings.MapOutput.KeyFields, MapOnly: s.mapOnly, OKExit: step.OKExit}
	if len(step.OKExit) == 0 && settings.NonZeroExitIsFailure {
		script.OKExit = []int{0}
	}
	if script.Artifacts, err = shipAll(s.job.Artifacts); err != nil {
		return script, err
	}
	usual := cmp.Or(shellLine(step.MapReduce.Mapper, script.Artifacts), "cat")
	script.Mappers = slices.Repeat([]string{usual}, max(1, len(step.Input)))
	for i, input := range step.Input {
		script.Mappers[i] = cmp.Or(shellLine(input.Mapper, script.Artifacts), usual)
	}
	return script, nil
}

// builtinOf returns the name of a built-in reducer, or "" for a command.
func builtinOf(command flow.Command) string {
	if name := strings.TrimSpace(command.Shell); fold.Named(name) != fold.None {
		return name
	} else if name == identity || command.IsZero() {
		return identity
	}
	return ""
}

// planReduce arranges the combiner and reducer, and returns Hadoop's options for them.
func (s *submission) planReduce(script *taskScript, settings *hadoop.Settings) []string {
	body := s.job.Step.MapReduce
	builtin := func(stage, name string) string {
		s.files[s.at("jobflow-builtin.py")] = builtinScript
		return fmt.Sprintf("%s python3 jobflow-builtin.py %s %[1]s %[3]d %x %x",
			name, stage, settings.MapOutput.KeyFields, settings.MapOutput.Separator, settings.OutputSeparator)
	}
	reducer, combiner := builtinOf(body.Reducer), builtinOf(body.Combiner)
	// Hadoop may leave out any combiner. So does this, where sorted lines are not what it should read.
	plain := settings.MapOutput.Separator == "\t" && settings.ReduceInputSeparator == "\t" &&
		settings.CombineOutput == settings.MapOutput && len(settings.SortBy) == 0
	switch {
	case combiner == "" && plain:
		script.Combiner = shellLine(body.Combiner, script.Artifacts)
	case combiner != reducer && (combiner == string(fold.Sum) || combiner == string(fold.Count)):
		script.AfterMap = []string{builtin("combine", combiner)}
	}

	switch {
	case reducer == "":
		script.Reducer = "reducer shell " + flow.ShellWord(shellLine(body.Reducer, script.Artifacts))
	case reducer == string(fold.Aggregate):
		script.AfterMap, settings.KeyOnlyOutput = append(script.AfterMap, builtin("map", reducer)), false
		return []string{"-reducer", "aggregate"}
	case reducer == identity && (!settings.KeyOnlyOutput || len(script.AfterMap) > 0):
		settings.KeyOnlyOutput = false
		return nil
	default:
		script.AfterMap, script.Reducer = append(script.AfterMap, builtin("map", reducer)), builtin("reduce", reducer)
		settings.KeyOnlyOutput, settings.ReduceInputSeparator = true, settings.MapOutput.Separator
	}
	return []string{"-reducer", "bash jobflow-task.sh reduce"}
}

// listInputs returns the paths that Hadoop reads, and stores the table by which task.sh
// knows each one's position, mapper and original name.
func (s *submission) listInputs(inputs []task.File) []string {
	var table strings.Builder
	paths, seen := make([]string, len(inputs)), map[string]bool{}
	for i, file := range inputs {
		source, copied := file.Source().Path, s.at("input", strconv.Itoa(i))
		switch suffix := path.Ext(source); {
		case file.Size == 0 && split.Compressed(&file):
			paths[i], s.files[copied] = copied, nil // Hadoop would take it for a truncated file.
		case seen[file.Path] || !readsAsIs(file.Path) || path.Ext(file.Path) != suffix:
			if split.Compressed(&file) {
				copied += suffix
			}
			paths[i], s.copies[copied] = copied, file.Object
		default:
			paths[i], seen[file.Path] = file.Path, true
		}
		if !infra.IsRemote(source) {
			source = "file:" + source
		}
		fmt.Fprintf(&table, "%s\t%d\t%s\n", paths[i], file.Entry, strings.ReplaceAll(source, "\n", " "))
	}
	s.files[s.at("jobflow-inputs")] = []byte(table.String())
	if len(paths) == 0 {
		s.files[s.at("input", "_none")] = nil // Hadoop wants an input, and skips this name.
		return []string{s.at("input")}
	}
	return paths
}

// readsAsIs reports whether Hadoop takes a location for that one file: not for a glob,
// a list, a hidden file or another path.
func readsAsIs(location string) bool {
	_, key := infra.SplitRemote(location)
	return path.Clean(key) == key && strings.IndexAny(path.Base(key), "_.") != 0 && strings.TrimSpace(key) == key &&
		!strings.ContainsAny(key, `*?[]{}\,:"`) && !strings.ContainsFunc(key, unicode.IsControl)
}

// inputArgs puts a long list into a configuration file, since no command line holds every job's.
func (s *submission) inputArgs(paths []string) ([]string, error) {
	if list := strings.Join(paths, ","); len(list) <= maxInputText || len(paths) == 1 {
		return []string{"-input", list}, nil
	}
	last := len(paths) - 1
	file, err := xml.Marshal(struct {
		XMLName xml.Name `xml:"configuration"`
		Name    string   `xml:"property>name"`
		Value   string   `xml:"property>value"`
	}{Name: "mapreduce.input.fileinputformat.inputdir", Value: strings.Join(paths[:last], ",")})
	s.files[s.at(inputsFile)] = file
	return []string{"-conf", inputsFile, "-input", paths[last]}, err
}

// shipToTasks returns the options that put the scripts and artifacts into each task's folder.
func (s *submission) shipToTasks(artifacts []shipped) []string {
	var files, archives []string
	for _, name := range []string{"jobflow-task.sh", "jobflow-inputs", "jobflow-builtin.py"} {
		if _, stored := s.files[s.at(name)]; stored {
			files = append(files, uriOf(s.at(name), ""))
		}
	}
	seen := map[string]bool{}
	for _, a := range artifacts {
		switch {
		case seen[a.Link()]:
		case a.Unpacked():
			// Staged bytes are named by their hash, and Hadoop unpacks by suffix.
			s.copies[s.at(a.Link())] = infra.Object{Path: a.Stored(), Size: a.Size}
			archives = append(archives, uriOf(s.at(a.Link()), ""))
		default:
			files = append(files, uriOf(a.Stored(), a.Link()))
		}
		seen[a.Link()] = true
	}
	options := []string{"-files", strings.Join(files, ",")}
	if len(archives) > 0 {
		options = append(options, "-archives", strings.Join(archives, ","))
	}
	return options
}

func uriOf(location, link string) string {
	bucket, key := infra.SplitRemote(location)
	uri := url.URL{Scheme: "s3", Host: bucket, Path: "/" + key, Fragment: link}
	return strings.ReplaceAll(uri.String(), ",", "%2C")
}
