package hadoop

import (
	"maps"
	"slices"
	"strings"
)

// refusal says why a property cannot be honoured, and which values of it are harmless.
type refusal struct {
	fix      string
	harmless []string
}

// refusalOf returns the refusal of a property that would change a map-reduce job's
// result in a way that jobflow does not support. Every other property passes.
func refusalOf(name string) (refusal, bool) {
	const useJar = "jobflow runs no Java classes here: use a command, or run the job as a jar step"
	switch name {
	case "mapred.mapper.class", "mapred.combiner.class", "mapred.reducer.class", "mapred.map.runner.class",
		"mapreduce.job.map.class", "mapreduce.job.combine.class", "mapreduce.job.reduce.class",
		"stream.recordreader.class", "stream.io.identifier.resolver.class",
		"stream.map.input.writer.class", "stream.map.output.reader.class",
		"stream.reduce.input.writer.class", "stream.reduce.output.reader.class":
		return refusal{fix: useJar}, true
	case "mapreduce.job.inputformat.class", "mapreduce.job.outputformat.class":
		return refusal{"streaming jobs take " + propInputFormat + " and " + propOutputFormat, []string{"TextInputFormat", "TextOutputFormat"}}, true
	case "mapreduce.job.partitioner.class":
		return refusal{"use partition_by", []string{"HashPartitioner"}}, true
	case "mapreduce.job.output.group.comparator.class", "mapreduce.job.combiner.group.comparator.class":
		return refusal{fix: "use sort_by and partition_by, and let the reducer find where a group ends"}, true
	case "mapreduce.map.output.key.class", "mapreduce.map.output.value.class",
		"mapreduce.job.output.key.class", "mapreduce.job.output.value.class":
		return refusal{"keys and values are text: use sort_by for numeric order", []string{"Text"}}, true
	case "stream.map.input", "stream.reduce.input":
		return refusal{"commands read lines of text", []string{"text"}}, true
	case "stream.map.streamprocessor", "stream.combine.streamprocessor", "stream.reduce.streamprocessor":
		return refusal{fix: "use mapper, combiner and reducer"}, true
	case propInputDir, propOutputDir:
		return refusal{fix: "use input and output"}, true
	case "stream.addenvironment":
		return refusal{fix: "use env"}, true
	case propCacheFiles, propCacheArchives, "tmpfiles", "tmparchives", "tmpjars":
		return refusal{fix: "use files, archives and libjars"}, true
	case "mapreduce.input.pathFilter.class":
		return refusal{fix: "use a glob, or exclude"}, true
	case "mapreduce.input.fileinputformat.input.dir.nonrecursive.ignore.subdirs":
		return refusal{"name the files with a glob, or leave out the folders with exclude", []string{"false"}}, true
	case "mapreduce.input.linerecordreader.line.maxlength":
		return refusal{"jobflow never drops a record: skip long lines in the mapper", []string{"2147483647"}}, true
	case "mapreduce.map.failures.maxpercent", "mapreduce.reduce.failures.maxpercent",
		"mapreduce.map.skip.maxrecords", "mapreduce.reduce.skip.maxgroups":
		return refusal{"jobflow never publishes partial output: skip bad records in the command", []string{"0"}}, true
	case "mapreduce.output.basename":
		return refusal{"parts are always named part-NNNNN", []string{"part"}}, true
	case "mapreduce.fileoutputcommitter.marksuccessfuljobs":
		return refusal{"a finished output always has its _SUCCESS file", []string{"true"}}, true
	case propDefaultFS:
		return refusal{"a path without a scheme is local: write s3:// paths in full", []string{"file:///", "file:/", "local"}}, true
	case "fs.s3a.endpoint", "fs.s3.endpoint":
		return refusal{"set AWS_ENDPOINT_URL_S3 instead", []string{"s3.amazonaws.com"}}, true
	case "fs.s3a.secret.key", "fs.s3a.session.token", "fs.s3n.awsSecretAccessKey", "fs.s3.awsSecretAccessKey":
		return refusal{fix: "it would be stored with the job: give credentials by AWS_PROFILE or the SDK's other variables"}, true
	}
	return refusal{}, false
}

func (r *reader) refuseUnsupported() {
	for _, name := range slices.Sorted(maps.Keys(r.properties)) {
		refused, ok := refusalOf(name)
		if !ok || r.trimmed(name) == "" {
			continue
		}
		value := hadoopClass(r.trimmed(name))
		if slices.ContainsFunc(refused.harmless, func(h string) bool { return strings.EqualFold(h, value) }) {
			continue
		}
		// Only a class or a choice is echoed, since other values may be secret.
		if len(refused.harmless) > 0 || strings.HasSuffix(name, ".class") {
			r.refuse(name, "%q is not supported: %s", r.trimmed(name), refused.fix)
		} else {
			r.refuse(name, "not supported: %s", refused.fix)
		}
	}
}
