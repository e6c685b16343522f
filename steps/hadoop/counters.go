package hadoop

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/jobflow/jobflow/flow"
)

// frameworkGroup holds the counters that jobflow itself keeps.
const frameworkGroup = "jobflow"

// frameworkNames pairs each of them with the group and name that Hadoop prints.
var frameworkNames = [...]struct{ name, group, printed string }{
	{"map_tasks", "Job Counters", "Launched map tasks"},
	{"reduce_tasks", "Job Counters", "Launched reduce tasks"},
	{"map_input_bytes", "File Input Format Counters", "Bytes Read"},
	{"map_input_records", "Map-Reduce Framework", "Map input records"},
	{"map_output_records", "Map-Reduce Framework", "Map output records"},
	{"combine_input_records", "Map-Reduce Framework", "Combine input records"},
	{"combine_output_records", "Map-Reduce Framework", "Combine output records"},
	{"reduce_input_groups", "Map-Reduce Framework", "Reduce input groups"},
	{"reduce_input_records", "Map-Reduce Framework", "Reduce input records"},
	{"reduce_output_records", "Map-Reduce Framework", "Reduce output records"},
}

// FormatCounters returns the block of counters that Hadoop prints when a job ends.
func FormatCounters(counters flow.Counters) string {
	var printed flow.Counters
	printed.Merge(counters)
	for _, c := range frameworkNames {
		if amount, ok := counters[frameworkGroup][c.name]; ok {
			delete(printed[frameworkGroup], c.name)
			printed.Add(c.group, c.printed, amount)
		}
	}
	var block strings.Builder
	count := 0
	for _, group := range slices.Sorted(maps.Keys(printed)) {
		for i, name := range slices.Sorted(maps.Keys(printed[group])) {
			if i == 0 {
				fmt.Fprintf(&block, "\t%s\n", printable(group))
			}
			fmt.Fprintf(&block, "\t\t%s=%d\n", printable(name), printed[group][name])
			count++
		}
	}
	return fmt.Sprintf("Counters: %d\n%s", count, block.String())
}

// printable keeps a name from breaking the block, or from steering a terminal.
func printable(name string) string {
	return strings.Map(func(r rune) rune {
		if !strconv.IsGraphic(r) {
			return '?'
		}
		return r
	}, name)
}

// ParseCounters adds up the blocks of counters in a Hadoop client's log. Of Hadoop's
// own counters it keeps those that jobflow has too, under jobflow's names.
func ParseCounters(log string) flow.Counters {
	var counters flow.Counters
	inBlock, group := false, ""
	for line := range strings.Lines(log) {
		line = strings.TrimRight(line, "\r\n")
		counter, isCounter := strings.CutPrefix(line, "\t\t")
		switch {
		case !strings.HasPrefix(line, "\t"):
			inBlock = strings.HasSuffix(strings.TrimRight(line, "0123456789"), "Counters: ")
		case inBlock && !isCounter:
			group = line[1:]
		case inBlock:
			cut := strings.LastIndexByte(counter, '=')
			if amount, err := strconv.ParseInt(counter[cut+1:], 10, 64); err == nil && cut >= 0 {
				addPrinted(&counters, group, counter[:cut], amount)
			}
		}
	}
	return counters
}

func addPrinted(counters *flow.Counters, group, name string, amount int64) {
	// Hadoop ends some of its groups' names with a space.
	hadoops := strings.TrimSuffix(group, " ")
	for _, c := range frameworkNames {
		if c.group == hadoops && c.printed == name {
			counters.Add(frameworkGroup, c.name, amount)
		}
	}
	switch hadoops {
	case "Job Counters", "Map-Reduce Framework", "File System Counters", "Shuffle Errors", "File Input Format Counters", "File Output Format Counters":
	default:
		counters.Add(group, name, amount)
	}
}
