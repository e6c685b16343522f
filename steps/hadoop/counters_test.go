package hadoop

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/jobflow/jobflow/flow"
)

func TestParseCountersAddsUpALog(t *testing.T) {
	const job = "2027-01-02 03:04:05,678 INFO mapreduce.Job: Counters: 5\n" +
		"\tFile System Counters\n\t\tS3: Number of bytes read=9\n" +
		"\tJob Counters \n\t\tLaunched map tasks=2\n" +
		"\tMap-Reduce Framework\n\t\tMap input records=8\n\t\tSpilled Records=4\n" +
		"\tmy group\n\t\ta=b=-3\n" +
		"java.io.IOException: no\n\tat Main.main\n\t\tx=1\n"
	want := flow.Counters{"jobflow": {"map_tasks": 4, "map_input_records": 16}, "my group": {"a=b": -6}}
	if diff := cmp.Diff(want, ParseCounters(job+job)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestFormatCounters(t *testing.T) {
	counters := flow.Counters{"jobflow": {"map_input_records": 8}, "demo": {"b": 0, "a": 2}}
	got := FormatCounters(counters)
	if want := "Counters: 3\n\tMap-Reduce Framework\n\t\tMap input records=8\n\tdemo\n\t\ta=2\n\t\tb=0\n"; got != want {
		t.Errorf("got %q; want %q", got, want)
	}
	if diff := cmp.Diff(counters, ParseCounters(got)); diff != "" {
		t.Errorf("read back (-want +got):\n%s", diff)
	}
	if got, want := FormatCounters(flow.Counters{"\x1b[2J": {"a\nb": 1}}), "Counters: 1\n\t?[2J\n\t\ta?b=1\n"; got != want {
		t.Errorf("got %q; want %q", got, want)
	}
}
