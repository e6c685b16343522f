// Package hadoop speaks Hadoop's language: its properties, the environment of its
// tasks, the arguments of Hadoop Streaming and its report of counters.
package hadoop

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps/keyspec"
)

// InputFormat says how input files become keys and values.
type InputFormat string

// The input formats.
const (
	// TextInput has a record's offset in its file as the key, and the record as the value.
	TextInput InputFormat = "text"
	// KeyValueInput cuts each record at its first KeyValueSeparator.
	KeyValueInput InputFormat = "key-value"
	// NLineInput is TextInput with Split.Lines lines in each split.
	NLineInput InputFormat = "n-line"
)

// Partitioner says how a key picks its reducer.
type Partitioner string

// The partitioners.
const (
	// HashPartitioner hashes the whole key.
	HashPartitioner Partitioner = "hash"
	// KeyFieldPartitioner hashes PartitionBy, or the key's UTF-16 units if that is empty.
	KeyFieldPartitioner Partitioner = "key-field"
	// RangePartitioner gives parts that are in SortBy's order as a whole.
	RangePartitioner Partitioner = "range"
)

// Fields says how a printed line is cut: the key is its first KeyFields fields,
// and a line with no more than that is all key.
type Fields struct {
	Separator string
	KeyFields int
}

// Settings are the effective settings of a map-reduce job. No separator is empty.
type Settings struct {
	// Reducers is 0 for a map-only job, and may be flow.AutoReducers.
	Reducers int

	// Split has zero where no size is given. Lines is set only for NLineInput.
	Split flow.Split
	// Maps, if above 0, caps a split at the input's total size / Maps, but not below Split.Min.
	Maps        int
	InputFormat InputFormat
	Recursive   bool
	// Delimiter ends input records; empty means LF, CR or CRLF.
	Delimiter string
	// KeyValueSeparator is one byte.
	KeyValueSeparator string
	// MapperGetsKey gives the mapper key, MapInputSeparator and value, not the value alone.
	MapperGetsKey     bool
	MapInputSeparator string

	MapOutput Fields
	// ReduceInputSeparator stands between the key and value that a reducer or combiner reads.
	ReduceInputSeparator string
	CombineOutput        Fields
	ReduceOutput         Fields

	// KeyOnlyOutput ("keyonlytext") makes a part hold exactly the lines that the last
	// command printed. Without it ("text") each line is cut by ReduceOutput, or by
	// MapOutput in a map-only job, and written as key, OutputSeparator and value.
	KeyOnlyOutput   bool
	OutputSeparator string
	// Compress is empty, gzip, bzip2, deflate or zstd.
	Compress string
	// LazyOutput leaves out the parts that have no records.
	LazyOutput bool

	// SortBy left empty sorts by the key's bytes.
	SortBy      keyspec.Spec
	Partitioner Partitioner
	PartitionBy keyspec.Spec
	// KeyFieldSeparator separates the fields that SortBy and PartitionBy count.
	KeyFieldSeparator string

	MapAttempts, ReduceAttempts int
	// Timeout is how long a task may make no progress; 0 is for ever.
	Timeout time.Duration
	// NonZeroExitIsFailure left false admits every exit status, whatever ok_exit says.
	NonZeroExitIsFailure            bool
	SpeculateMaps, SpeculateReduces bool
	// SortMemory is the wanted size of a map task's sort buffer in bytes; 0 leaves it open.
	SortMemory int64
	// ReporterPrefix starts the "counter:" and "status:" lines on standard error.
	ReporterPrefix string
}

// SettingsOf returns the settings of a map-reduce step whose Properties hold all
// layers. A key of the step wins over a property.
func SettingsOf(step *flow.Step) (Settings, error) {
	settings, faults := readSettings(step)
	errs := make([]error, len(faults))
	for i, f := range faults {
		errs[i] = f
	}
	return settings, errors.Join(errs...)
}

// Recursive reports whether a step of any kind reads the folders inside its input folders.
func Recursive(step *flow.Step) bool {
	r := reader{properties: withCurrentNames(step.Properties)}
	return r.flag(propRecursive, true)
}

func readSettings(step *flow.Step) (Settings, []fault) {
	r := &reader{properties: withCurrentNames(step.Properties)}
	body := step.MapReduce
	var s Settings
	s.readReducers(r, body)
	s.readSplit(r, step)
	s.readInput(r, body)
	s.readFields(r, body)
	s.readOrder(r, body)
	s.readOutput(r, body)
	s.readTasks(r, step)
	r.refuseUnsupported()
	return s, r.faults
}

// MaxReducers is the most reducers that a job may have.
const MaxReducers = 20_000

func (s *Settings) readReducers(r *reader, body *flow.MapReduce) {
	if !body.Reducer.IsZero() {
		s.Reducers = 1
	}
	s.Reducers = r.number(propReducers, s.Reducers, 0)
	if body.Reducers != nil {
		s.Reducers = *body.Reducers
	}
	if s.Reducers > MaxReducers {
		excess := fault{key: "reducers", message: fmt.Sprintf("%d reducers are more than %d, the limit", s.Reducers, MaxReducers)}
		if body.Reducers == nil {
			excess.property = propReducers
		}
		r.faults = append(r.faults, excess)
	}
}

func (s *Settings) readSplit(r *reader, step *flow.Step) {
	given := step.MapReduce.Split
	s.Split.Min = cmp.Or(given.Min, r.amount(propSplitMin, 0))
	s.Split.Max = cmp.Or(given.Max, r.amount(propSplitMax, 0))
	s.Split.Block = given.Block
	for _, name := range blockProperties(step.Input) {
		s.Split.Block = cmp.Or(s.Split.Block, r.amount(name, 0))
	}
	s.Maps = r.number(propMaps, 0, 0)
}

// blockProperties names the block sizes that apply to the inputs' file system, best first.
func blockProperties(inputs []flow.Input) []string {
	remote := slices.ContainsFunc(inputs, func(in flow.Input) bool {
		location, _ := infra.Locate("/", in.Path)
		return infra.IsRemote(location)
	})
	if remote {
		return []string{"fs.s3a.block.size", "fs.s3n.block.size", "fs.s3.block.size", propBlock}
	}
	return []string{propLocalBlock, propBlock}
}

func (s *Settings) readInput(r *reader, body *flow.MapReduce) {
	class := r.class(propInputFormat, "TextInputFormat", "KeyValueTextInputFormat", "NLineInputFormat")
	switch {
	case class == "KeyValueTextInputFormat":
		s.InputFormat = KeyValueInput
		if body.Split.Lines > 0 {
			r.refuse(propInputFormat, "key-value input cannot be split by lines: remove this property or split.lines")
		}
	case class == "NLineInputFormat" || body.Split.Lines > 0:
		s.InputFormat = NLineInput
		s.Split.Lines = cmp.Or(body.Split.Lines, r.number(propLines, 1, 1))
	default:
		s.InputFormat = TextInput
	}
	// split.lines alone changes only where files are cut; Hadoop's class also passes the offset.
	s.MapperGetsKey = !r.flag(propIgnoreKey, class == "" || class == "TextInputFormat")
	s.Recursive = r.flag(propRecursive, true)
	s.Delimiter = r.text(propDelimiter, "")
	s.KeyValueSeparator = r.text(propKeyValueSeparator, "\t")[:1]
	s.MapInputSeparator = r.text(propMapInSeparator, "\t")
}

func (s *Settings) readFields(r *reader, body *flow.MapReduce) {
	s.MapOutput = Fields{r.text(propMapOutSeparator, "\t"), cmp.Or(body.KeyFields, r.number(propMapKeyFields, 1, 1))}
	s.ReduceInputSeparator = r.text(propReduceInSeparator, "\t")
	s.ReduceOutput = Fields{r.text(propReduceOutSeparator, "\t"), r.number(propReduceKeyFields, 1, 1)}
	// Hadoop cuts a combiner's lines like a reducer's, which would shorten a key of several fields.
	s.CombineOutput = s.ReduceOutput
	if s.ReduceOutput.Separator == s.MapOutput.Separator && !r.has(propReduceKeyFields) {
		s.CombineOutput = s.MapOutput
	}
}

func (s *Settings) readOrder(r *reader, body *flow.MapReduce) {
	s.KeyFieldSeparator = r.text(propKeySeparator, "\t")
	if r.class(propComparator, "KeyFieldBasedComparator", "Text$Comparator") == "KeyFieldBasedComparator" {
		s.SortBy = r.spec(propComparatorOptions)
	}
	if body.SortBy != "" {
		s.SortBy = r.keySpec("sort_by", body.SortBy)
	}

	s.Partitioner = HashPartitioner
	if r.class(propPartitioner, "KeyFieldBasedPartitioner", "HashPartitioner") == "KeyFieldBasedPartitioner" {
		s.Partitioner, s.PartitionBy = KeyFieldPartitioner, r.spec(propPartitionerOptions)
		if fields := r.number(propPartitionFields, 0, 0); fields > 0 {
			s.PartitionBy = keyspec.Spec{{StartField: 1, StartChar: 1, EndField: fields}}
		}
	}
	switch body.PartitionBy {
	case "":
	case flow.PartitionByRange:
		s.Partitioner, s.PartitionBy = RangePartitioner, nil
	default:
		s.Partitioner, s.PartitionBy = KeyFieldPartitioner, r.keySpec("partition_by", body.PartitionBy)
	}
}

func (r *reader) keySpec(key, options string) keyspec.Spec {
	spec, err := keyspec.Parse(options)
	if err != nil {
		r.faults = append(r.faults, fault{key: key, message: err.Error()})
	}
	return spec
}

func (s *Settings) readOutput(r *reader, body *flow.MapReduce) {
	s.OutputSeparator = r.text(propOutputSeparator, "\t")
	// Whoever sets a separator for the output wants lines cut, which only "text" does.
	fallback := "keyonlytext"
	if r.has(propOutputSeparator) || s.Reducers != 0 && r.has(propReduceOutSeparator) {
		fallback = "text"
	}
	if s.Reducers != 0 && r.choice(propMapOutput, "text", "text", "keyonlytext") != "text" {
		r.refuse(propMapOutput, "keyonlytext is supported only in a job without reducers: raise key_fields to make whole lines the keys")
	}
	s.KeyOnlyOutput = r.choice(lastOutput(s.Reducers), fallback, "text", "keyonlytext") == "keyonlytext"

	s.LazyOutput = r.class(propOutputFormat, "TextOutputFormat", "LazyOutputFormat") == "LazyOutputFormat"
	r.class(propLazyFormat, "TextOutputFormat")
	s.Compress = body.Compress
	if r.flag(propCompress, false) && s.Compress == "" {
		class := r.class(propCodec, "GzipCodec", "BZip2Codec", "ZStandardCodec", "DefaultCodec", "DeflateCodec")
		s.Compress = "deflate"
		for _, name := range []string{"gzip", "bzip2", "zstd"} {
			if class == codecClass(name) {
				s.Compress = name
			}
		}
	}
}

func codecClass(compress string) string {
	switch strings.ToLower(compress) {
	case "gzip":
		return "GzipCodec"
	case "bzip2":
		return "BZip2Codec"
	case "zstd":
		return "ZStandardCodec"
	}
	return "DefaultCodec"
}

func (s *Settings) readTasks(r *reader, step *flow.Step) {
	s.MapAttempts = cmp.Or(step.Attempts, r.number(propMapAttempts, 4, 1))
	s.ReduceAttempts = cmp.Or(step.Attempts, r.number(propReduceAttempts, 4, 1))
	milliseconds := min(r.amount(propTimeout, 600_000), math.MaxInt64/int64(time.Millisecond))
	s.Timeout = time.Duration(milliseconds) * time.Millisecond
	s.NonZeroExitIsFailure = r.flag(propExitIsFailure, true) || len(step.OKExit) > 0
	s.SpeculateMaps = r.flag(propMapSpeculative, true)
	s.SpeculateReduces = r.flag(propReduceSpeculative, true)
	s.SortMemory = int64(r.number(propSortMemory, 0, 1)) << 20
	s.ReporterPrefix = r.text(propReporterPrefix, "reporter:")
}
