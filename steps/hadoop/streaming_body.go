package hadoop

import (
	"bytes"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/infra"
)

func (j *streamingJob) readCommands() (err error) {
	body := j.step.MapReduce
	reducer := j.commandOf("reducer", "mapred.reducer.class")
	combiner := j.commandOf("combiner", "mapred.combiner.class")
	mapper := j.commandOf("mapper", "mapred.mapper.class")
	if reducer == "NONE" {
		j.conf.set(propReducers, "0")
	}
	r := reader{properties: j.conf.values}
	if r.number(propReducers, 1, 0) > 0 {
		if body.Reducer, err = j.reducer(reducer); err != nil {
			return err
		}
		if body.Combiner, err = j.combiner(combiner); err != nil {
			return err
		}
	}
	if mapper == "" || hadoopClass(mapper) == "IdentityMapper" {
		return j.identityMapper(r.number(propReducers, 1, 0))
	}
	body.Mapper, err = j.command("mapper", mapper)
	return err
}

// commandOf returns an option's command, or else the class that its property names.
func (j *streamingJob) commandOf(option, property string) string {
	class := j.conf.take(property)
	if command := j.one(option); command != "" {
		return command
	}
	return strings.TrimSpace(class)
}

func (j *streamingJob) reducer(written string) (flow.Command, error) {
	switch class := hadoopClass(written); {
	case written == "" || class == "IdentityReducer":
		// These concern only a reducer that is a command.
		j.conf.take(propReduceOutput)
		if len(j.given["combiner"]) == 0 {
			j.conf.take(propReduceInSeparator)
			j.conf.take(propReduceOutSeparator)
			j.conf.take(propReduceKeyFields)
		}
		return flow.Command{Shell: "identity"}, nil
	case strings.EqualFold(written, "aggregate") || class == "ValueAggregatorReducer":
		return flow.Command{Shell: "aggregate"}, nil
	case class == "LongSumReducer":
		return flow.Command{Shell: "sum"}, nil
	}
	return j.command("reducer", written)
}

func (j *streamingJob) combiner(written string) (flow.Command, error) {
	// The built-in aggregate and sum combine by themselves.
	reducer, class := j.step.MapReduce.Reducer.Shell, hadoopClass(written)
	if written == "" || class == "IdentityReducer" || reducer == "aggregate" || reducer == "sum" && class == "LongSumReducer" {
		return flow.Command{}, nil
	}
	return j.command("combiner", written)
}

// identityMapper stands in for Hadoop's default mapper, which passes on the input
// format's own key: for text, the line's offset in its file.
func (j *streamingJob) identityMapper(reducers int) error {
	body := j.step.MapReduce
	keyValue := hadoopClass(j.conf.values[propInputFormat]) == "KeyValueTextInputFormat"
	if !keyValue && reducers > 0 && (body.Reducer.Shell != "identity" || j.conf.values[propPartitioner] != "") {
		j.warn("with no mapper command Hadoop would fail on a type mismatch; the lines are passed on as by -mapper cat")
		j.conf.set(propIgnoreKey, "true")
		return nil
	}
	for _, name := range []string{propMapInSeparator, propMapOutSeparator, propMapKeyFields, propMapOutput} {
		j.conf.take(name)
	}
	j.conf.set(propIgnoreKey, "false")
	switch {
	case keyValue || reducers == 0:
	case reducers == 1:
		body.SortBy = "-k1,1n"
	default:
		return refuse(ExitBadConfiguration, "IdentityMapper, the default mapper, is not supported with text input and several reducers, where it partitions lines by their offset: use -mapper cat")
	}
	return nil
}

var javaClassPattern = regexp.MustCompile(`^(?:[a-z_]\w*\.){2,}[A-Z][\w$]*$`)

func (j *streamingJob) command(option, written string) (flow.Command, error) {
	words := splitCommand(written)
	if len(words) == 0 {
		return flow.Command{}, refuse(ExitFailed, "-%s %q names no program", option, written)
	}
	if at := slices.IndexFunc(words, isShellOperator); at >= 0 && !strings.ContainsAny(written, `"'`) {
		j.warn("-%s runs without a shell, as in Hadoop, so %s is passed to %s as an argument; for a shell, write \"bash -c '%s'\"", option, words[at], words[0], written)
	}
	if name, source, shipped := j.shippedProgram(words[0]); shipped {
		words = slices.Concat(j.interpreterOf(source), []string{"./" + name}, words[1:])
	} else if javaClassPattern.MatchString(written) {
		return flow.Command{}, refuse(ExitBadConfiguration, "-%s: the Java class %s is not supported: use a command, or run the job as a jar step", option, written)
	}
	for i := range words {
		words[i] = literal(words[i])
	}
	return flow.Command{Args: words}, nil
}

func isShellOperator(word string) bool {
	return slices.Contains([]string{"|", "||", "&&", ">", "<", "2>&1"}, word)
}

// shippedProgram finds a program among the shipped files, where Hadoop looks before
// the PATH: by its name in the task's folder, or by the path given to -file.
func (j *streamingJob) shippedProgram(program string) (name, source string, shipped bool) {
	programLocation, _ := infra.Locate(j.dir, program)
	for _, entry := range slices.Backward(j.step.Files) {
		written, name, _ := strings.Cut(entry, "#")
		if name == "" {
			name = path.Base(written)
		}
		source, err := infra.Locate(j.dir, written)
		if err == nil && (path.Clean(program) == name || source == programLocation && slices.Contains(j.given["file"], entry)) {
			return name, source, true
		}
	}
	return "", "", false
}

// interpreterOf returns what runs a local script, so that it needs no run bit: Hadoop
// sets that bit itself. Anything else is left to be started, or explained, as it is.
func (j *streamingJob) interpreterOf(source string) []string {
	if infra.IsRemote(source) {
		return nil
	}
	script, err := j.conf.readFile(source)
	line, _, _ := bytes.Cut(script, []byte("\n"))
	if err != nil || bytes.ContainsAny(line, "\r\x00\ufeff\ufffd") {
		return nil
	}
	interpreter, ok := strings.CutPrefix(string(line), "#!")
	if !ok {
		return []string{"sh"}
	}
	// The kernel passes all that follows the interpreter as one argument.
	interpreter = strings.TrimSpace(interpreter)
	if end := strings.IndexAny(interpreter, " \t"); end >= 0 {
		return []string{interpreter[:end], strings.TrimSpace(interpreter[end:])}
	}
	return strings.Fields(interpreter)
}

// addDefaults writes Hadoop's defaults where a flow's differ.
func (j *streamingJob) addDefaults() {
	last := propReduceOutput
	if j.step.MapReduce.Reducer.IsZero() {
		last = propMapOutput
	}
	for name, value := range map[string]string{propRecursive: "false", last: "text"} {
		if strings.TrimSpace(j.conf.values[name]) == "" {
			j.conf.values[name] = value
		}
	}
}

// preferKeys turns properties, defaults included, into the flow keys that mean exactly the same.
func (j *streamingJob) preferKeys() error {
	j.addDefaults()
	properties, body := j.conf.values, j.step.MapReduce
	j.step.Properties = properties
	s, err := SettingsOf(&j.step)
	if err != nil {
		return &StreamingError{ExitBadConfiguration, err}
	}

	drop := func(names ...string) {
		for _, name := range names {
			delete(properties, name)
		}
	}
	if s.Reducers > 1 || s.Reducers == 0 && body.Mapper.IsZero() {
		body.Reducers = &s.Reducers
	}
	body.Compress = s.Compress
	drop(propReducers, propCompress, propCodec)
	if s.InputFormat == NLineInput {
		body.Split.Lines = s.Split.Lines
		drop(propInputFormat, propLines, propIgnoreKey)
		if s.MapperGetsKey {
			properties[propIgnoreKey] = "false"
		}
	} else if s.Split.Max == 0 || s.Split.Min <= s.Split.Max {
		body.Split.Min, body.Split.Max = s.Split.Min, s.Split.Max
		drop(propSplitMin, propSplitMax)
	}
	if s.Reducers == 0 {
		return nil
	}
	if s.MapOutput.KeyFields > 1 {
		body.KeyFields = s.MapOutput.KeyFields
		drop(propMapKeyFields)
	}
	if len(s.SortBy) > 0 && !s.beyondKey(s.SortBy) {
		body.SortBy = s.SortBy.String()
		drop(propComparator, propComparatorOptions)
	}
	if len(s.PartitionBy) > 0 && !s.beyondKey(s.PartitionBy) {
		body.PartitionBy = s.PartitionBy.String()
		drop(propPartitioner, propPartitionerOptions, propPartitionFields)
	}
	return nil
}
