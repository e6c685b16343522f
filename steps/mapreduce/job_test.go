package mapreduce

import (
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/steps/codec"
)

const asStreaming = "stream.reduce.output=text"

func TestSumsOfRepeatedLinesAreExact(t *testing.T) {
	r := newRig(t, t.TempDir(), flow.MapReduce{Reducer: shell("sum")})
	r.input("a", strings.Repeat("k\t999999999999999999\nm\t-0.5\n\nn\t1e3\n", 20_000))
	expect(t, r.run(), "k\t19999999999999999980000\nm\t-10000.0\nn\t20000000\n")
}

func TestExtremesAreFoundHoweverTheyAreWritten(t *testing.T) {
	var lines strings.Builder
	for _, value := range []string{"-7", "0012", "+13", " 5 ", "-999999999999999999", "9223372036854775807", "-0"} {
		for _, key := range []string{"LongValueMax:high", "longvaluemin:low"} {
			lines.WriteString(strings.Repeat(key+"\t"+value+"\n", 1000))
		}
	}
	lines.WriteString("LongValueMax:minus\t-9\nLongValueMax:minus\t-08\nLongValueMin:plus\t9\nLongValueMin:plus\t8\n")
	r := newRig(t, t.TempDir(), flow.MapReduce{Reducer: shell("aggregate")})
	expect(t, r.input("a", lines.String()).run(), "high\t9223372036854775807\nminus\t-8\nplus\t8\nlow\t-999999999999999999\n")
}

func TestJobs(t *testing.T) {
	cat, none := shell("cat"), flow.Command{}
	for name, c := range map[string]struct {
		body       flow.MapReduce
		properties []string
		input      string
		want       []string
	}{
		"parts hold the printed lines": {flow.MapReduce{Mapper: cat}, nil, "b\r\n\na\tx", []string{"b\n\na\tx\n"}},
		"streaming adds a tab":         {flow.MapReduce{Mapper: cat}, []string{"stream.map.output=text"}, "b\na\tx\n", []string{"b\t\na\tx\n"}},
		"a reducer reads a tab":        {flow.MapReduce{Reducer: cat}, nil, "b\na\n", []string{"a\t\nb\t\n"}},
		"identity adds none":           {flow.MapReduce{Reducer: shell("identity")}, nil, "b\na\t\na\na\n", []string{"a\na\na\t\nb\n"}},
		"identity under streaming":     {flow.MapReduce{Reducer: none, Reducers: new(1)}, []string{asStreaming}, "b\na\n", []string{"a\t\nb\t\n"}},
		"keys, then values, by bytes":  {flow.MapReduce{Reducer: cat}, nil, "a\x01\t1\na\t9\na\t10\nB\t2\n", []string{"B\t2\na\t10\na\t9\na\x01\t1\n"}},
		"hash partitions":              {flow.MapReduce{Reducer: shell("count"), Reducers: new(3)}, nil, "the\nquay\nand\nthe\tx\n", []string{"", "the\t2\n", "and\t1\nquay\t1\n"}},
		"an empty partition stays so":  {flow.MapReduce{Reducer: shell("echo ran"), Reducers: new(2)}, nil, "a\n", []string{"ran\n", ""}},
		"lazy output":                  {flow.MapReduce{Reducer: cat, Reducers: new(2)}, []string{"mapred.output.format.class=org.apache.hadoop.mapred.lib.LazyOutputFormat"}, "a\t1\n", []string{"a\t1\n"}},
		"an empty file is mapped":      {flow.MapReduce{Mapper: shell("echo ran")}, nil, "", []string{"ran\n"}},
		"secondary sort": {
			flow.MapReduce{Reducer: cat, Reducers: new(2), KeyFields: 2, SortBy: "-k1,1 -k2,2nr", PartitionBy: "-k1,1"}, nil,
			"a\t9\tx\nb\t-1\tx\na\t10\tx\nb\t.5\tx\n", []string{"b\t.5\tx\nb\t-1\tx\n", "a\t10\tx\na\t9\tx\n"},
		},
		"sum":                    {flow.MapReduce{Reducer: shell("sum"), SortBy: "-n"}, nil, "10\t0.1\n9\t1e2\n10\t0.20\n9\t1e2\n", []string{"9\t200\n10\t0.30\n"}},
		"aggregate":              {flow.MapReduce{Reducer: shell("aggregate"), Split: flow.Split{Max: 30}}, nil, "UniqValueCount:u\tx\nLongValueMax:m\t2\nUniqValueCount:u\tx\nLongValueMax:m\t10\nUniqValueCount:u\ty\n", []string{"m\t10\nu\t2\n"}},
		"sum, blank lines":       {flow.MapReduce{Reducer: shell("sum")}, nil, "a\t1\n\n \t \n\t\na\t2\n\t4\n", []string{"\t4\na\t3\n"}},
		"aggregate, blank lines": {flow.MapReduce{Reducer: shell("aggregate")}, nil, "\nLongValueSum:a\t1\n \t\n", []string{"a\t1\n"}},
		"count, blank lines":     {flow.MapReduce{Reducer: shell("count")}, nil, "\n\n", []string{"\t2\n"}},
		"count, then sum":        {flow.MapReduce{Combiner: shell("count"), Reducer: shell("sum"), Split: flow.Split{Max: 3}}, nil, "a\na\nb\na\n", []string{"a\t3\nb\t1\n"}},
		"count twice":            {flow.MapReduce{Combiner: shell("count"), Reducer: shell("count")}, nil, "a\na\n", []string{"a\t2\n"}},
		"a combiner that changes keys": {
			flow.MapReduce{Combiner: shell("tr ab zz"), Reducer: shell("count"), Reducers: new(2), Split: flow.Split{Max: 4}}, nil,
			"a\nb\nm\nb\nz\n", []string{"m\t1\n", "z\t4\n"},
		},
		"lines per split": {flow.MapReduce{Mapper: shell("paste -sd+ -"), Split: flow.Split{Lines: 2}}, nil, "1\n2\n3\n", []string{"1+2\n", "3\n"}},
		"offsets as keys": {flow.MapReduce{Split: flow.Split{Max: 3}}, []string{"stream.map.input.ignoreKey=false"}, "ab\nc\nd\n", []string{"0\tab\n3\tc\n", "5\td\n", ""}},
		"key-value input": {flow.MapReduce{}, []string{"mapred.input.format.class=org.apache.hadoop.mapred.KeyValueTextInputFormat", "key.value.separator.in.input.line=,"}, "a,b,c\nd\n", []string{"a\tb,c\nd\t\n"}},
		"a delimiter":     {flow.MapReduce{Reducer: shell("count"), Split: flow.Split{Max: 2}}, []string{"textinputformat.record.delimiter=;;"}, "a;;;b;;a", []string{";b\t1\na\t2\n"}},
		"the environment": {
			flow.MapReduce{Mapper: shell(`echo $mapreduce_map_input_file $mapreduce_map_input_start $mapreduce_task_partition`), Reducer: shell(`tr -d '\t'; echo $mapreduce_task_ismap`), Split: flow.Split{Max: 2}},
			nil, "a\nb\n", []string{"s3://b/in/a 0 0\ns3://b/in/a 2 1\nfalse\n"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			expect(t, newRig(t, t.TempDir(), c.body, c.properties...).input("a", c.input).run(), c.want...)
		})
	}
}

func TestNoInputGivesEmptyParts(t *testing.T) {
	expect(t, newRig(t, t.TempDir(), flow.MapReduce{Reducer: shell("sum"), Reducers: new(2), PartitionBy: "range"}).run(), "", "")
	expect(t, newRig(t, t.TempDir(), flow.MapReduce{Mapper: shell("cat")}).run())
}

func TestEachInputMayHaveItsOwnMapper(t *testing.T) {
	r := newRig(t, t.TempDir(), flow.MapReduce{Mapper: shell("sed s/$/L/"), Reducer: shell("cat")}).input("left", "k\t\n").input("right", "k\t\n")
	r.job.Step.Input, r.files[1].Entry = []flow.Input{{}, {Mapper: shell("sed s/$/R/")}}, 1
	expect(t, r.run(), "k\tL\nk\tR\n")
}

func TestMapOnlyPartsAreNumberedInInputOrder(t *testing.T) {
	r := newRig(t, t.TempDir(), flow.MapReduce{})
	var want []string
	for i := range 30 {
		want = append(want, strings.Repeat("x", i%7)+fmt.Sprintln(i))
		r.input(fmt.Sprint(i), want[i])
	}
	expect(t, r.run(), want...)
}

func TestCompressedOutput(t *testing.T) {
	for _, c := range []codec.Codec{codec.Gzip, codec.Bzip2, codec.Deflate, codec.Zstd} {
		r := newRig(t, t.TempDir(), flow.MapReduce{Reducer: shell("count"), Reducers: new(2), Compress: string(c)}).input("a", "a\n")
		r.run()
		for name, want := range map[string]string{"part-00000": "a\t1\n", "part-00001": ""} {
			stored := r.parts()[name+c.Suffix()]
			decoder, err := c.NewReader(strings.NewReader(stored))
			r.must(err)
			if got, err := io.ReadAll(decoder); string(got) != want || err != nil || stored == "" {
				t.Errorf("%s %s: %q, %v", c, name, got, err)
			}
		}
	}
}

func TestCounters(t *testing.T) {
	report := "; echo reporter:counter:mine,runs,1 >&2"
	body := flow.MapReduce{Mapper: shell("sed p" + report), Combiner: shell("uniq"), Reducer: shell("sed 1d" + report)}
	r := newRig(t, t.TempDir(), body).input("a", "x\ny\nx\n").input("b", "x\n")
	r.run()
	want := flow.Counters{"mine": {"runs": 3}, "jobflow": {
		"map_tasks": 2, "reduce_tasks": 1, "map_input_bytes": 8, "map_input_records": 4, "map_output_records": 8,
		"combine_input_records": 8, "combine_output_records": 3,
		"reduce_input_groups": 2, "reduce_input_records": 3, "reduce_output_records": 2,
	}}
	if got := r.counters(); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestCommandsMayStopReadingEarly(t *testing.T) {
	lines := strings.Repeat("a line of input\n", 150_000)
	for _, body := range []flow.MapReduce{{Mapper: shell("head -1")}, {Reducer: shell("head -1 | cut -f1")}} {
		r := newRig(t, t.TempDir(), body).input("a", lines)
		expect(t, r.run(), "a line of input\n")
		if read := r.counters()[counterGroup][mapInputRecords]; read != 150_000 {
			t.Errorf("%d records were counted", read)
		}
	}
}

func TestResultsAgreeWithANaiveJobHoweverItIsRun(t *testing.T) {
	dir := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		reducer := rapid.SampledFrom([]string{"identity", "sum"}).Draw(t, "reducer")
		body := flow.MapReduce{Reducer: shell(reducer), Reducers: new(rapid.IntRange(1, 6).Draw(t, "reducers"))}
		body.PartitionBy = rapid.SampledFrom([]string{"", "range"}).Draw(t, "partition_by")
		r := newRig(t, dir, body)
		keys, totals := 1+random.IntN(1000), map[string]int{}
		var want []string
		for file := range 1 + random.IntN(3) {
			first := len(want)
			for range random.IntN(500) {
				key, value := fmt.Sprint("k", random.IntN(keys)), random.IntN(30)-5
				want, totals[key] = append(want, fmt.Sprintf("%s\t%d\n", key, value)), totals[key]+value
			}
			r.input(fmt.Sprint(file), strings.Join(want[first:], ""))
		}
		if reducer == "sum" {
			want = nil
			for key := range maps.Keys(totals) {
				want = append(want, fmt.Sprintf("%s\t%d\n", key, totals[key]))
			}
		}
		slices.Sort(want)

		parts, counters := r.run(), r.counters()
		got := slices.Collect(strings.Lines(strings.Join(parts, "")))
		if body.PartitionBy == "" {
			slices.Sort(got)
		}
		if !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
		r.job.Step.MapReduce.Split.Max, r.slots, r.memory = 30+random.Int64N(2000), 1+random.IntN(20), 4096<<random.IntN(8)
		again := r.run()
		counters[counterGroup][mapTasks] = int64(r.plan.Outline().Splits)
		if !slices.Equal(again, parts) || !reflect.DeepEqual(r.counters(), counters) {
			t.Fatalf("other splits, slots and memory gave %q and %v, not %q and %v", again, r.counters(), parts, counters)
		}
	})
}

func TestOrderIgnoresLocaleSplitsAndSlots(t *testing.T) {
	body := flow.MapReduce{Mapper: shell("cat"), Reducer: shell("cat")}
	for i, locale := range []string{"C", "en_US.UTF-8"} {
		body.Split.Max = int64(5 + 100*i)
		r := newRig(t, t.TempDir(), body).input("a", "é\t1\nb\tz\nB\t1\nb\tZ\n_\t1\n")
		r.env, r.slots = append(r.env, "LC_ALL="+locale), 1+i
		expect(t, r.run(), "B\t1\n_\t1\nb\tZ\nb\tz\né\t1\n")
	}
}

func TestRangesFollowTheMappersOutput(t *testing.T) {
	var numbers strings.Builder
	for i := range 100_000 {
		fmt.Fprintln(&numbers, i)
	}
	// The mapper drops the first half, so the input's own keys would make poor boundaries.
	body := flow.MapReduce{Mapper: shell("grep '^[5-9]....$'"), Reducers: new(4), SortBy: "-nr", PartitionBy: "range"}
	r := newRig(t, t.TempDir(), body).input("a", numbers.String())
	next := 99_999
	for _, part := range r.run() {
		if lines := strings.Count(part, "\n"); lines < 10_000 || lines > 15_000 {
			t.Errorf("a part has %d of 50000 lines", lines)
		}
		for line := range strings.Lines(part) {
			if line != fmt.Sprintln(next) {
				t.Fatalf("%q stands where %d should", line, next)
			}
			next--
		}
	}
	if counted := r.counters()[counterGroup][mapInputRecords]; next != 49_999 || counted != 100_000 {
		t.Errorf("the parts end before %d, and %d records were counted", next, counted)
	}
}
