package hadoop

import (
	"sync"
)

// The current names of the properties that jobflow acts on.
const (
	propReducers           = "mapreduce.job.reduces"
	propMaps               = "mapreduce.job.maps"
	propJobName            = "mapreduce.job.name"
	propQueue              = "mapreduce.job.queuename"
	propSplitMin           = "mapreduce.input.fileinputformat.split.minsize"
	propSplitMax           = "mapreduce.input.fileinputformat.split.maxsize"
	propBlock              = "dfs.blocksize"
	propLocalBlock         = "fs.local.block.size"
	propLines              = "mapreduce.input.lineinputformat.linespermap"
	propInputFormat        = "mapred.input.format.class"
	propRecursive          = "mapreduce.input.fileinputformat.input.dir.recursive"
	propDelimiter          = "textinputformat.record.delimiter"
	propKeyValueSeparator  = "mapreduce.input.keyvaluelinerecordreader.key.value.separator"
	propIgnoreKey          = "stream.map.input.ignoreKey"
	propMapInSeparator     = "stream.map.input.field.separator"
	propMapOutSeparator    = "stream.map.output.field.separator"
	propMapKeyFields       = "stream.num.map.output.key.fields"
	propReduceInSeparator  = "stream.reduce.input.field.separator"
	propReduceOutSeparator = "stream.reduce.output.field.separator"
	propReduceKeyFields    = "stream.num.reduce.output.key.fields"
	propMapOutput          = "stream.map.output"
	propReduceOutput       = "stream.reduce.output"
	propOutputSeparator    = "mapreduce.output.textoutputformat.separator"
	propOutputFormat       = "mapred.output.format.class"
	propLazyFormat         = "mapreduce.output.lazyoutputformat.outputformat"
	propCompress           = "mapreduce.output.fileoutputformat.compress"
	propCodec              = "mapreduce.output.fileoutputformat.compress.codec"
	propComparator         = "mapreduce.job.output.key.comparator.class"
	propComparatorOptions  = "mapreduce.partition.keycomparator.options"
	propPartitioner        = "mapred.partitioner.class"
	propPartitionerOptions = "mapreduce.partition.keypartitioner.options"
	propPartitionFields    = "num.key.fields.for.partition"
	propKeySeparator       = "mapreduce.map.output.key.field.separator"
	propMapAttempts        = "mapreduce.map.maxattempts"
	propReduceAttempts     = "mapreduce.reduce.maxattempts"
	propTimeout            = "mapreduce.task.timeout"
	propExitIsFailure      = "stream.non.zero.exit.is.failure"
	propMapSpeculative     = "mapreduce.map.speculative"
	propReduceSpeculative  = "mapreduce.reduce.speculative"
	propSortMemory         = "mapreduce.task.io.sort.mb"
	propReporterPrefix     = "stream.stderr.reporter.prefix"
	propChildEnv           = "mapred.child.env"
	propMapEnv             = "mapreduce.map.env"
	propReduceEnv          = "mapreduce.reduce.env"
	propReplication        = "mapreduce.client.submit.file.replication"
	propStagingDir         = "yarn.app.mapreduce.am.staging-dir"
	propOldStagingDir      = "mapreduce.jobtracker.staging.root.dir"
	propScheduler          = "yarn.resourcemanager.scheduler.class"
	propOldScheduler       = "mapreduce.jobtracker.taskscheduler"
	propInputDir           = "mapreduce.input.fileinputformat.inputdir"
	propOutputDir          = "mapreduce.output.fileoutputformat.outputdir"
	propDefaultFS          = "fs.defaultFS"
	propCacheFiles         = "mapreduce.job.cache.files"
	propCacheArchives      = "mapreduce.job.cache.archives"
)

// currentNames maps each old property name to today's.
var currentNames = sync.OnceValue(func() map[string]string {
	return map[string]string{
		"dfs.block.size":                            propBlock,
		"fs.default.name":                           propDefaultFS,
		"io.sort.factor":                            "mapreduce.task.io.sort.factor",
		"io.sort.mb":                                propSortMemory,
		"io.sort.spill.percent":                     "mapreduce.map.sort.spill.percent",
		"key.value.separator.in.input.line":         propKeyValueSeparator,
		"map.input.file":                            "mapreduce.map.input.file",
		"map.input.length":                          "mapreduce.map.input.length",
		"map.input.start":                           "mapreduce.map.input.start",
		"map.output.key.field.separator":            propKeySeparator,
		"mapred.cache.archives":                     propCacheArchives,
		"mapred.cache.files":                        propCacheFiles,
		"mapred.compress.map.output":                "mapreduce.map.output.compress",
		"mapred.input.dir":                          propInputDir,
		"mapred.input.dir.recursive":                propRecursive,
		"mapred.input.pathFilter.class":             "mapreduce.input.pathFilter.class",
		"mapred.job.id":                             "mapreduce.job.id",
		"mapred.job.map.memory.mb":                  "mapreduce.map.memory.mb",
		"mapred.job.name":                           propJobName,
		"mapred.job.priority":                       "mapreduce.job.priority",
		"mapred.job.queue.name":                     propQueue,
		"mapred.job.reduce.memory.mb":               "mapreduce.reduce.memory.mb",
		"mapred.job.tracker":                        "mapreduce.jobtracker.address",
		"mapred.jobtracker.taskScheduler":           propOldScheduler,
		"mapred.line.input.format.linespermap":      propLines,
		"mapred.linerecordreader.maxlength":         "mapreduce.input.linerecordreader.line.maxlength",
		"mapred.map.child.env":                      propMapEnv,
		"mapred.map.max.attempts":                   propMapAttempts,
		"mapred.map.output.compression.codec":       "mapreduce.map.output.compress.codec",
		"mapred.map.tasks":                          propMaps,
		"mapred.map.tasks.speculative.execution":    propMapSpeculative,
		"mapred.mapoutput.key.class":                "mapreduce.map.output.key.class",
		"mapred.mapoutput.value.class":              "mapreduce.map.output.value.class",
		"mapred.max.map.failures.percent":           "mapreduce.map.failures.maxpercent",
		"mapred.max.reduce.failures.percent":        "mapreduce.reduce.failures.maxpercent",
		"mapred.max.split.size":                     propSplitMax,
		"mapred.min.split.size":                     propSplitMin,
		"mapred.output.compress":                    propCompress,
		"mapred.output.compression.codec":           propCodec,
		"mapred.output.compression.type":            "mapreduce.output.fileoutputformat.compress.type",
		"mapred.output.dir":                         propOutputDir,
		"mapred.output.key.class":                   "mapreduce.job.output.key.class",
		"mapred.output.key.comparator.class":        propComparator,
		"mapred.output.value.class":                 "mapreduce.job.output.value.class",
		"mapred.output.value.groupfn.class":         "mapreduce.job.output.group.comparator.class",
		"mapred.reduce.child.env":                   propReduceEnv,
		"mapred.reduce.max.attempts":                propReduceAttempts,
		"mapred.reduce.slowstart.completed.maps":    "mapreduce.job.reduce.slowstart.completedmaps",
		"mapred.reduce.tasks":                       propReducers,
		"mapred.reduce.tasks.speculative.execution": propReduceSpeculative,
		"mapred.skip.map.max.skip.records":          "mapreduce.map.skip.maxrecords",
		"mapred.skip.reduce.max.skip.groups":        "mapreduce.reduce.skip.maxgroups",
		"mapred.submit.replication":                 propReplication,
		"mapred.task.id":                            "mapreduce.task.attempt.id",
		"mapred.task.is.map":                        "mapreduce.task.ismap",
		"mapred.task.partition":                     "mapreduce.task.partition",
		"mapred.task.timeout":                       propTimeout,
		"mapred.text.key.comparator.options":        propComparatorOptions,
		"mapred.text.key.partitioner.options":       propPartitionerOptions,
		"mapred.textoutputformat.separator":         propOutputSeparator,
		"mapred.tip.id":                             "mapreduce.task.id",
		"user.name":                                 "mapreduce.job.user.name",
	}
})

// oldNames maps today's property names to their old ones.
var oldNames = sync.OnceValue(func() map[string]string {
	old := map[string]string{}
	for name, current := range currentNames() {
		old[current] = name
	}
	return old
})

func currentName(name string) string {
	if current, ok := currentNames()[name]; ok {
		return current
	}
	return name
}

// withCurrentNames copies properties. Where both names are given, today's wins.
func withCurrentNames(properties map[string]string) map[string]string {
	if properties == nil {
		return nil
	}
	renamed := make(map[string]string, len(properties))
	for name, value := range properties {
		current := currentName(name)
		if _, both := properties[current]; name == current || !both {
			renamed[current] = value
		}
	}
	return renamed
}
