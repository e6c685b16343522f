package hadoop

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// The exit codes of Hadoop Streaming.
const (
	// ExitFailed is for bad arguments and for a job that failed.
	ExitFailed = 1
	// ExitFileNotFound is for a missing file to ship or to read settings from.
	ExitFileNotFound = 2
	// ExitBadConfiguration is for a property or class that cannot be used.
	ExitBadConfiguration = 3
	// ExitOutputExists is for an output folder that is already there.
	ExitOutputExists = 4
	// ExitRefused is for any other refusal at submission, such as a missing input.
	ExitRefused = 5
)

// StreamingError is a refusal of streaming arguments.
type StreamingError struct {
	// Code is one of the Exit constants.
	Code int
	Err  error
}

func (e *StreamingError) Error() string { return e.Err.Error() }
func (e *StreamingError) Unwrap() error { return e.Err }

func refuse(code int, format string, args ...any) error {
	return &StreamingError{code, fmt.Errorf(format, args...)}
}

// ErrHelp reports -help or -info: print StreamingUsage and exit with 0.
var ErrHelp = errors.New("help was asked for")

// StreamingUsage describes the arguments that ParseStreaming takes.
const StreamingUsage = `Usage: jobflow streaming [--print-flow] -input PATH -output FOLDER [OPTIONS]

Runs one job from Hadoop Streaming's own arguments.

  -input PATH...          files, folders or globs; may be repeated or comma-separated
  -output FOLDER          must not exist yet
  -mapper COMMAND         split at spaces and quotes, and run with no shell
  -combiner COMMAND
  -reducer COMMAND        or NONE, aggregate, or Hadoop's IdentityReducer class
  -numReduceTasks N       default 1; 0 runs only the mappers
  -cmdenv NAME=VALUE      a variable for the commands
  -inputformat CLASS      TextInputFormat, KeyValueTextInputFormat or NLineInputFormat
  -outputformat CLASS     TextOutputFormat
  -partitioner CLASS      KeyFieldBasedPartitioner or HashPartitioner
  -lazyOutput             write no empty parts
  -io text                the only format for commands' input and output
  -D NAME=VALUE           a property, by old or new name (also -jobconf)
  -conf FILE              properties from an XML file; later files and -D win
  -files A,B#NAME         files for the tasks' folder (also -file, -cacheFile)
  -archives A,B#NAME      archives to unpack there (also -cacheArchive)
  -libjars A,B            jars for the tasks' class path
  -fs URI                 file:/// or s3://BUCKET, for paths without a scheme
  -help, -info            print this text
  --print-flow            print the equal flow file and run nothing

Accepted without effect: -jt, -verbose, -debug, -background, -mapdebug,
-reducedebug, -tokenCacheFile.

Exit status: 0 succeeded; 1 bad arguments, or the job failed; 2 a file to ship or
a -conf file is missing; 3 a property or class is not supported; 4 the output
exists; 5 refused at submission, as for a missing input.
`

type arity int

const (
	unknownOption arity = iota
	noValue
	oneValue
	manyValues
)

func arityOf(option string) arity {
	switch option {
	case "lazyOutput", "verbose", "debug", "background", "info", "help", "h":
		return noValue
	case "D", "conf", "fs", "jt", "files", "archives", "libjars", "tokenCacheFile",
		"output", "mapper", "combiner", "reducer", "numReduceTasks", "cmdenv", "jobconf", "io", "dfs", "additionalconfspec",
		"inputformat", "outputformat", "partitioner", "inputreader", "mapdebug", "reducedebug":
		return oneValue
	case "input", "file", "cacheFile", "cacheArchive":
		return manyValues
	}
	return unknownOption
}

// options holds the values given to each option, in order.
type options map[string][]string

func parseOptions(args []string) (options, error) {
	for _, arg := range args {
		if !utf8.ValidString(arg) || strings.ContainsRune(arg, 0) {
			return nil, refuse(ExitFailed, "the argument %q is not UTF-8 text", arg)
		}
	}
	given := options{}
	for len(args) > 0 {
		arg := args[0]
		args = args[1:]
		if !strings.HasPrefix(arg, "-") {
			return nil, refuse(ExitFailed, "unexpected argument %q: put quotes round a command that has arguments", arg)
		}
		option := strings.TrimLeft(arg, "-")
		switch arity := arityOf(option); {
		case arity == noValue:
			given[option] = append(given[option], "")
		case arity == unknownOption && strings.HasPrefix(arg, "-D"):
			given["D"] = append(given["D"], arg[len("-D"):])
		case arity == unknownOption:
			return nil, refuse(ExitFailed, "unknown option %q: -help lists the options", arg)
		default:
			count := countValues(args, arity)
			if count == 0 {
				return nil, refuse(ExitFailed, "%s needs a value", arg)
			}
			for _, value := range args[:count] {
				given[option] = append(given[option], unquote(value))
			}
			args = args[count:]
		}
	}
	return given, nil
}

func countValues(args []string, arity arity) int {
	for count, arg := range args {
		isOption := strings.HasPrefix(arg, "-") && (count > 0 || arityOf(strings.TrimLeft(arg, "-")) != unknownOption)
		if isOption || count == 1 && arity == oneValue {
			return count
		}
	}
	return len(args)
}

// unquote drops one pair of double quotes round a whole value, as Hadoop's option parser does.
func unquote(value string) string {
	if strings.Count(value, `"`) == 2 && value[0] == '"' && value[len(value)-1] == '"' {
		return value[1 : len(value)-1]
	}
	return value
}

// splitCommand cuts a command as Hadoop does: a space or a quote ends a word,
// quotes keep spaces, and nothing is escaped or expanded.
func splitCommand(command string) []string {
	var quote rune
	var words []string
	start := 0
	for i, r := range command {
		switch {
		case quote == 0 && (r == '\'' || r == '"'):
			quote = r
		case r == quote:
			quote = 0
		case quote != 0 || r != ' ':
			continue
		}
		if i > start {
			words = append(words, command[start:i])
		}
		start = i + 1
	}
	if start < len(command) {
		words = append(words, command[start:])
	}
	return words
}

// splitPaths cuts a list of globs at the commas outside braces.
func splitPaths(list string) []string {
	var paths []string
	depth, start := 0, 0
	for i, r := range list {
		switch {
		case r == '{':
			depth++
		case r == '}':
			depth--
		case r == ',' && depth <= 0:
			paths = append(paths, list[start:i])
			start = i + 1
		}
	}
	return append(paths, list[start:])
}

// splitEscaped cuts a property's list, in which a backslash escapes a comma or itself.
func splitEscaped(list string) []string {
	var items []string
	var item []byte
	for i := 0; i < len(list); i++ {
		if list[i] == ',' {
			items, item = append(items, string(item)), item[:0]
			continue
		}
		if list[i] == '\\' && i+1 < len(list) {
			i++
		}
		item = append(item, list[i])
	}
	if len(item) > 0 {
		items = append(items, string(item))
	}
	return items
}
