package hadoop

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/infra"
)

// ParseStreaming turns Hadoop Streaming's arguments into a normalized, valid flow of one
// step that behaves as Hadoop would. Relative paths start at dir, and readFile is given
// absolute ones. The error is ErrHelp or a *StreamingError.
func ParseStreaming(args []string, dir string, readFile func(string) ([]byte, error)) (f *flow.Flow, warnings []string, err error) {
	given, err := parseOptions(args)
	if err != nil {
		return nil, nil, err
	}
	if len(given["help"])+len(given["info"])+len(given["h"]) > 0 {
		return nil, nil, ErrHelp
	}
	j := &streamingJob{
		given: given,
		dir:   dir,
		conf:  configuration{readFile: readFile, values: map[string]string{}, final: map[string]bool{}},
		step:  flow.Step{Name: "streaming", MapReduce: &flow.MapReduce{}},
	}
	for _, read := range []func() error{j.readProperties, j.readClasses, j.readPaths, j.readEnv, j.readCommands, j.preferKeys} {
		if err := read(); err != nil {
			return nil, j.warnings, err
		}
	}
	j.warnOfIdleOptions()
	f, err = j.flow()
	return f, j.warnings, err
}

// streamingJob is a step being put together from streaming arguments.
type streamingJob struct {
	given    options
	dir      string
	conf     configuration
	step     flow.Step
	warnings []string
}

func (j *streamingJob) warn(format string, args ...any) {
	j.warnings = append(j.warnings, fmt.Sprintf(format, args...))
}

// one returns the value of an option that takes effect once.
func (j *streamingJob) one(option string) string {
	values := j.given[option]
	if len(values) == 0 {
		return ""
	}
	if len(values) > 1 {
		j.warn("-%s is given %d times; as in Hadoop, the first one counts", option, len(values))
	}
	return values[0]
}

func (j *streamingJob) setFromOption(option string, properties ...string) {
	if value := j.one(option); value != "" {
		for _, name := range properties {
			j.conf.set(name, value)
		}
	}
}

func (j *streamingJob) readProperties() error {
	for _, file := range slices.Concat(j.given["conf"], j.given["additionalconfspec"]) {
		if err := j.conf.load(j.dir, file); err != nil {
			return err
		}
	}
	j.setFromOption("fs", propDefaultFS)
	j.setFromOption("dfs", propDefaultFS)
	for _, definition := range slices.Concat(j.given["D"], j.given["jobconf"]) {
		name, value, ok := strings.Cut(definition, "=")
		if !ok || strings.TrimSpace(name) == "" {
			return refuse(ExitFailed, "-D %q: write a property as NAME=VALUE", definition)
		}
		j.conf.set(name, value)
	}
	if reducers := j.one("numReduceTasks"); reducers != "" {
		if _, err := strconv.ParseUint(reducers, 10, 31); err != nil {
			return refuse(ExitFailed, "-numReduceTasks %q is not a whole number of at least 0", reducers)
		}
		j.conf.set(propReducers, reducers)
	}
	return j.conf.expand(j.dir)
}

// readClasses sets the properties that options stand for. Hadoop always overwrites the formats.
func (j *streamingJob) readClasses() error {
	if reader := j.one("inputreader"); reader != "" {
		return refuse(ExitBadConfiguration, "-inputreader %s is not supported: set %s to the text that ends a record", reader, propDelimiter)
	}
	for _, name := range []string{propInputFormat, propOutputFormat} {
		if class := j.conf.take(name); class != "" {
			j.warn("%s=%s has no effect, as in Hadoop Streaming: use -inputformat or -outputformat", name, class)
		}
	}
	j.setFromOption("inputformat", propInputFormat)
	j.setFromOption("partitioner", propPartitioner)
	j.setFromOption("io", "stream.map.input", propMapOutput, "stream.reduce.input", propReduceOutput)
	if len(j.given["lazyOutput"]) == 0 {
		j.setFromOption("outputformat", propOutputFormat)
		return nil
	}
	j.conf.set(propOutputFormat, "LazyOutputFormat")
	j.setFromOption("outputformat", propLazyFormat)
	return nil
}

var starsPattern = regexp.MustCompile(`\*{2,}`)

func (j *streamingJob) readPaths() error {
	inputs := splitEscaped(j.conf.take(propInputDir))
	for _, list := range j.given["input"] {
		inputs = append(inputs, splitPaths(list)...)
	}
	output := j.one("output")
	if len(inputs) == 0 || output == "" || slices.Contains(inputs, "") {
		return refuse(ExitFailed, "-input PATH and -output FOLDER are required, and no path may be empty: -help lists the options")
	}
	j.conf.take(propOutputDir)
	qualify, err := j.defaultFileSystem()
	if err != nil {
		return err
	}
	for _, input := range inputs {
		// To Hadoop ** is no more than *, where a flow's glob would descend into folders.
		j.step.Input = append(j.step.Input, flow.Input{Path: literal(qualify(starsPattern.ReplaceAllString(input, "*")))})
	}
	j.step.Output = literal(qualify(output))

	j.step.Files = slices.Concat(
		shippedPaths(j.given["files"], j.given["cacheFile"], []string{j.conf.take("tmpfiles"), j.conf.take(propCacheFiles)}),
		j.given["file"])
	j.step.Archives = shippedPaths(j.given["archives"], j.given["cacheArchive"], []string{j.conf.take("tmparchives"), j.conf.take(propCacheArchives)})
	j.step.Libjars = shippedPaths(j.given["libjars"], []string{j.conf.take("tmpjars")})
	return j.checkShipped()
}

// checkShipped refuses a missing local file here, where it has Hadoop's exit code.
func (j *streamingJob) checkShipped() error {
	for _, entry := range slices.Concat(j.step.Files, j.step.Archives, j.step.Libjars) {
		written, _, _ := strings.Cut(entry, "#")
		location, err := infra.Locate(j.dir, written)
		if err != nil || infra.IsRemote(location) || strings.ContainsAny(written, "*?[{") {
			continue
		}
		// The final slash makes the read fail at once, however large the file.
		if _, err := j.conf.readFile(location + "/"); errors.Is(err, fs.ErrNotExist) {
			return refuse(ExitFileNotFound, "the file to ship, %s, does not exist", location)
		}
	}
	return nil
}

// defaultFileSystem returns what puts an input or output without a scheme on -fs.
func (j *streamingJob) defaultFileSystem() (func(string) string, error) {
	written := strings.TrimSpace(j.conf.take(propDefaultFS))
	if written == "" || written == "local" || strings.HasPrefix(written, "file:") {
		return func(p string) string { return p }, nil
	}
	location, err := infra.Locate("/", written)
	if err != nil || !infra.IsRemote(location) {
		return nil, refuse(ExitBadConfiguration, "-fs (%s) %q is not supported: use file:/// or s3://BUCKET", propDefaultFS, written)
	}
	bucket, _ := infra.SplitRemote(location)
	user, _ := j.conf.variable(j.dir, "user.name")
	return func(p string) string {
		switch {
		case strings.HasPrefix(p, "/"):
			return "s3://" + bucket + p
		case strings.Contains(p, ":/"):
			return p
		}
		return "s3://" + path.Join(bucket, "user", user, p)
	}, nil
}

// shippedPaths flattens comma-separated lists of URIs.
func shippedPaths(lists ...[]string) []string {
	var paths []string
	for written := range strings.SplitSeq(strings.Join(slices.Concat(lists...), ","), ",") {
		if decoded, err := url.PathUnescape(written); err == nil {
			written = decoded
		}
		if written = strings.TrimSpace(written); written != "" {
			paths = append(paths, written)
		}
	}
	return paths
}

var assignmentPattern = regexp.MustCompile(`^[A-Za-z_]\w*=`)

func (j *streamingJob) readEnv() error {
	j.conf.take("stream.addenvironment") // Hadoop overwrites it with -cmdenv.
	for _, written := range j.given["cmdenv"] {
		// Hadoop cuts at every space. That is kept only where it loses nothing: "A=1 B=2".
		assignments := strings.Split(written, " ")
		if slices.ContainsFunc(assignments, func(a string) bool { return !assignmentPattern.MatchString(a) }) {
			assignments = []string{written}
		}
		for _, assignment := range assignments {
			name, value, ok := strings.Cut(assignment, "=")
			if !ok {
				return refuse(ExitFailed, "-cmdenv %q: write a variable as NAME=VALUE", written)
			}
			if j.step.Env == nil {
				j.step.Env = map[string]string{}
			}
			j.step.Env[name] = literal(value)
		}
	}
	return nil
}

func (j *streamingJob) warnOfIdleOptions() {
	if tracker := j.one("jt"); tracker != "" && tracker != "local" {
		j.warn("-jt has no effect: the root (JOBFLOW_ROOT) decides where tasks run")
	}
	if len(j.given["background"]) > 0 {
		j.warn("-background has no effect: to leave a job running, save its --print-flow and use jobflow run --detach")
	}
	for _, option := range []string{"mapdebug", "reducedebug"} {
		if len(j.given[option]) > 0 {
			j.warn("-%s has no effect: jobflow replay runs a failed task again on this machine", option)
		}
	}
}

func (j *streamingJob) flow() (*flow.Flow, error) {
	for _, paths := range [][]string{j.step.Files, j.step.Archives, j.step.Libjars} {
		for i := range paths {
			paths[i] = literal(paths[i])
		}
	}
	f := &flow.Flow{Name: "streaming", Dir: j.dir}
	j.step.Properties = map[string]string{}
	for name, value := range j.conf.values {
		if !isRunProperty(name) {
			j.step.Properties[name] = literal(value)
			continue
		}
		if f.Properties == nil {
			f.Properties = map[string]string{}
		}
		f.Properties[name] = literal(value)
	}
	f.Steps = []flow.Step{j.step}
	if err := Normalize(f); err != nil {
		return nil, withoutPaths(ExitBadConfiguration, err)
	}
	if err := f.Validate(); err != nil {
		return nil, withoutPaths(ExitFailed, err)
	}
	return f, nil
}

// withoutPaths drops the flow file's key paths, which mean nothing on a command line.
func withoutPaths(code int, err error) error {
	if problems, ok := errors.AsType[flow.Problems](err); ok {
		for i := range problems {
			problems[i].Path = nil
		}
	}
	return &StreamingError{code, err}
}

// literal returns a template that stands for exactly this text.
func literal(text string) string { return strings.ReplaceAll(text, "${{", `${{ "${{" }}`) }
