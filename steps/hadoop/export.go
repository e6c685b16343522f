package hadoop

import (
	"maps"
	"strconv"
)

const (
	libraryPackage = "org.apache.hadoop.mapred.lib."
	// maxVariable keeps a property as long as the list of inputs from making a task's environment too big.
	maxVariable = 100_000
)

// ForCluster returns properties as a real cluster should get them: by current name,
// without those that stand for a key of the flow, and with queue unless that is empty.
func ForCluster(properties map[string]string, queue string) map[string]string {
	kept := map[string]string{}
	maps.Copy(kept, withCurrentNames(properties))
	maps.DeleteFunc(kept, func(name, _ string) bool { return isRunProperty(name) || name == propQueue })
	if queue != "" {
		kept[propQueue] = queue
	}
	return kept
}

// Streaming is a map-reduce job in the terms of Hadoop Streaming.
type Streaming struct {
	Properties map[string]string
	// Options holds all but the generic options, inputs, output and commands.
	Options []string
}

// ForStreaming returns what makes Hadoop Streaming follow the settings, on top of a
// job's other properties. Reducers must be a number, and the partitioner not a range.
// If Split.Block is set, files of inputBytes in all are cut at exactly that size.
func (s Settings) ForStreaming(others map[string]string, inputBytes int64) Streaming {
	job := Streaming{Properties: maps.Clone(others), Options: []string{"-numReduceTasks", strconv.Itoa(s.Reducers)}}
	for _, name := range []string{
		propReducers, propMaps, propSplitMin, propSplitMax, propBlock, propLocalBlock, propDefaultFS, propInputFormat,
		propOutputFormat, propLazyFormat, propComparator, propPartitioner, propPartitionFields, propPartitionerOptions,
		propMapOutput, propReduceOutput, propExitIsFailure,
	} {
		delete(job.Properties, name)
	}
	maps.Copy(job.Properties, map[string]string{
		propIgnoreKey:                   strconv.FormatBool(!s.MapperGetsKey),
		propMapKeyFields:                strconv.Itoa(s.MapOutput.KeyFields),
		propMapAttempts:                 strconv.Itoa(s.MapAttempts),
		propReduceAttempts:              strconv.Itoa(s.ReduceAttempts),
		"stream.jobconf.truncate.limit": strconv.Itoa(maxVariable),
	})
	if delete(job.Properties, propReduceInSeparator); s.ReduceInputSeparator != "\t" {
		job.Properties[propReduceInSeparator] = s.ReduceInputSeparator
	}
	job.addInput(s, inputBytes)
	job.addOrder(s)
	job.addOutput(s)
	return job
}

func (j *Streaming) addInput(s Settings, inputBytes int64) {
	switch s.InputFormat {
	case KeyValueInput:
		j.Options = append(j.Options, "-inputformat", "org.apache.hadoop.mapred.KeyValueTextInputFormat")
	case NLineInput:
		j.Options = append(j.Options, "-inputformat", libraryPackage+"NLineInputFormat")
		j.Properties[propLines] = strconv.Itoa(s.Split.Lines)
	case TextInput:
	}
	if size := s.Split.Block; size > 0 {
		// Streaming cuts at max(minimum, min(total / maps, block)), and knows no maximum.
		j.Properties[propSplitMin] = strconv.FormatInt(size, 10)
		j.Properties[propMaps] = strconv.FormatInt(inputBytes/size+1, 10)
	}
}

func (j *Streaming) addOrder(s Settings) {
	if len(s.SortBy) > 0 {
		j.Properties[propComparator] = libraryPackage + "KeyFieldBasedComparator"
		j.Properties[propComparatorOptions] = s.SortBy.String()
	}
	if s.Partitioner == KeyFieldPartitioner {
		j.Options = append(j.Options, "-partitioner", libraryPackage+"KeyFieldBasedPartitioner")
	}
	if len(s.PartitionBy) > 0 {
		j.Properties[propPartitionerOptions] = s.PartitionBy.String()
	}
}

func (j *Streaming) addOutput(s Settings) {
	if s.KeyOnlyOutput {
		j.Properties[lastOutput(s.Reducers)] = "keyonlytext"
	}
	j.Properties[propCompress] = strconv.FormatBool(s.Compress != "")
	if s.Compress != "" {
		j.Properties[propCodec] = "org.apache.hadoop.io.compress." + codecClass(s.Compress)
	}
	if s.LazyOutput {
		j.Options = append(j.Options, "-lazyOutput")
	}
}

// lastOutput names the property that says how the last command's lines are read.
func lastOutput(reducers int) string {
	if reducers == 0 {
		return propMapOutput
	}
	return propReduceOutput
}
