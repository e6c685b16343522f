package hadoop

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/steps/keyspec"
)

type props = map[string]string

var cat = flow.Command{Shell: "cat"}

func mapReduce(body flow.MapReduce, properties props) flow.Step {
	return flow.Step{Name: "job", MapReduce: &body, Resources: flow.Resources{Properties: properties}}
}

func spec(options string) keyspec.Spec {
	parsed, _ := keyspec.Parse(options)
	return parsed
}

func defaults() Settings {
	tab := Fields{"\t", 1}
	return Settings{
		Reducers: 1, InputFormat: TextInput, Recursive: true, KeyValueSeparator: "\t", MapInputSeparator: "\t",
		MapOutput: tab, ReduceInputSeparator: "\t", CombineOutput: tab, ReduceOutput: tab,
		KeyOnlyOutput: true, OutputSeparator: "\t", Partitioner: HashPartitioner, KeyFieldSeparator: "\t",
		MapAttempts: 4, ReduceAttempts: 4, Timeout: 10 * time.Minute, NonZeroExitIsFailure: true,
		SpeculateMaps: true, SpeculateReduces: true, ReporterPrefix: "reporter:",
	}
}

var settingsCases = map[string]struct {
	body       flow.MapReduce
	properties props
	change     func(*Settings)
}{
	"defaults": {change: func(*Settings) {}},
	"old names": {
		properties: props{"mapred.reduce.tasks": " 7 ", "mapred.task.timeout": "0", "io.sort.mb": "2", "mapred.map.max.attempts": "9"},
		change:     func(s *Settings) { s.Reducers, s.Timeout, s.SortMemory, s.MapAttempts = 7, 0, 2<<20, 9 },
	},
	"the current name wins": {
		properties: props{"mapred.reduce.tasks": "7", propReducers: "3"},
		change:     func(s *Settings) { s.Reducers = 3 },
	},
	"keys win": {
		body:       flow.MapReduce{Reducers: new(2), Split: flow.Split{Max: 5}, Compress: "zstd", KeyFields: 2},
		properties: props{propReducers: "3", propSplitMax: "9", propSplitMin: "1K", propCompress: "true", propMapKeyFields: "4"},
		change: func(s *Settings) {
			s.Reducers, s.Split, s.Compress = 2, flow.Split{Min: 1024, Max: 5}, "zstd"
			s.MapOutput.KeyFields, s.CombineOutput.KeyFields = 2, 2
		},
	},
	"the block size of the input's file system": {
		properties: props{propLocalBlock: "32", "fs.s3a.block.size": "64", "dfs.block.size": "128m"},
		change:     func(s *Settings) { s.Split.Block = 32 },
	},
	"split.lines gives the mapper plain lines": {
		body:   flow.MapReduce{Split: flow.Split{Lines: 3}},
		change: func(s *Settings) { s.InputFormat, s.Split.Lines = NLineInput, 3 },
	},
	"Hadoop's N-line class gives it offsets too": {
		properties: props{propInputFormat: "org.apache.hadoop.mapred.lib.NLineInputFormat"},
		change:     func(s *Settings) { s.InputFormat, s.Split.Lines, s.MapperGetsKey = NLineInput, 1, true },
	},
	"key-value input is cut at one byte": {
		properties: props{propInputFormat: "KeyValueTextInputFormat", propKeyValueSeparator: "::"},
		change:     func(s *Settings) { s.InputFormat, s.KeyValueSeparator, s.MapperGetsKey = KeyValueInput, ":", true },
	},
	"an output separator is not ignored": {
		properties: props{propOutputSeparator: ","},
		change:     func(s *Settings) { s.OutputSeparator, s.KeyOnlyOutput = ",", false },
	},
	"options without their class do nothing": {
		properties: props{propComparatorOptions: "-r", propPartitionerOptions: "-k1,1", propCodec: "com.example.Codec"},
		change:     func(*Settings) {},
	},
	"comparator and partitioner": {
		properties: props{
			propComparator: "org.apache.hadoop.mapreduce.lib.partition.KeyFieldBasedComparator", propComparatorOptions: "-k2,2nr",
			propPartitioner: "org.apache.hadoop.mapred.lib.KeyFieldBasedPartitioner", propPartitionFields: "2",
			"map.output.key.field.separator": ".", propMapOutSeparator: ".", propMapKeyFields: "3",
		},
		change: func(s *Settings) {
			s.SortBy, s.Partitioner, s.PartitionBy = spec("-k2,2nr"), KeyFieldPartitioner, spec("-k1,2")
			s.KeyFieldSeparator, s.MapOutput = ".", Fields{".", 3}
		},
	},
	"range": {
		body:   flow.MapReduce{PartitionBy: "range"},
		change: func(s *Settings) { s.Partitioner = RangePartitioner },
	},
	"compression with no codec": {
		properties: props{"mapred.output.compress": "TRUE", propOutputFormat: "LazyOutputFormat"},
		change:     func(s *Settings) { s.Compress, s.LazyOutput = "deflate", true },
	},
	"tuning and users' own pass": {
		properties: props{"mapreduce.map.memory.mb": "4096", "my.class": "com.example.A", "mapreduce.map.failures.maxpercent": "0"},
		change:     func(*Settings) {},
	},
}

func TestSettingsOf(t *testing.T) {
	for name, c := range settingsCases {
		t.Run(name, func(t *testing.T) {
			c.body.Reducer = cat
			step, want := mapReduce(c.body, c.properties), defaults()
			c.change(&want)
			got, err := SettingsOf(&step)
			if diff := cmp.Diff(want, got); err != nil || diff != "" {
				t.Errorf("error %v, settings (-want +got):\n%s", err, diff)
			}
		})
	}
}

func TestSettingsOfRefuses(t *testing.T) {
	for name, value := range (props{
		propReducers:                        "many",
		propMapKeyFields:                    "0",
		propSplitMin:                        "9999e",
		propCompress:                        "yes",
		propMapOutput:                       "keyonlytext",
		propReduceOutput:                    "typedbytes",
		propInputFormat:                     "org.apache.hadoop.mapred.SequenceFileInputFormat",
		propPartitioner:                     "com.example.KeyFieldBasedPartitioner",
		"mapreduce.map.failures.maxpercent": "5",
		"mapreduce.input.pathFilter.class":  "com.example.Filter",
	}) {
		step := mapReduce(flow.MapReduce{Reducer: cat}, props{name: value})
		if _, err := SettingsOf(&step); err == nil || !strings.Contains(err.Error(), name) || !strings.Contains(err.Error(), value) {
			t.Errorf("%s=%s gave %v; want an error that names both", name, value, err)
		}
	}
}

func TestRecursive(t *testing.T) {
	step := flow.Step{Run: cat}
	if !Recursive(&step) {
		t.Error("folders are not read recursively by default")
	}
	if step.Properties = (props{"mapred.input.dir.recursive": "false"}); Recursive(&step) {
		t.Error("the property was ignored")
	}
}
