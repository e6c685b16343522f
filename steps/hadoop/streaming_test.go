package hadoop

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/expr"
)

func readFile(name string) ([]byte, error) {
	if strings.HasSuffix(name, "/") && name != "/job/absent/" {
		return nil, syscall.ENOTDIR
	}
	text, ok := map[string]string{
		"/job/bin/map.py": "#!/usr/bin/env python3\n",
		"/job/crlf.py":    "#!/usr/bin/env python3\r\n",
		"/job/site.xml": "\ufeff<?xml version=\"1.0\"?>\r\n<configuration>" +
			"<property><name> mapred.reduce.tasks </name><value>5</value><final>true</final></property>" +
			"<property><name>base</name><value>site</value></property>" +
			"<property><name>locked</name><value>site</value><final>true</final></property></configuration>",
		"/job/conf/job.xml": `<configuration xmlns:xi="http://www.w3.org/2001/XInclude"><xi:include href="more.xml"/>` +
			`<xi:include href="absent.xml"><xi:fallback/></xi:include>` +
			`<property><name>mapreduce.job.reduces</name><value>6</value></property><property name="base" value="job"/></configuration>`,
		"/job/conf/more.xml": `<configuration><property><name>path</name><value>${base}/${env.JOBFLOW_UNSET:-x}/${unbound}</value></property></configuration>`,
		"/job/self.xml":      `<configuration><include href="self.xml"/></configuration>`,
		"/job/broken.xml":    `<configuration><property>`,
	}[name]
	if !ok {
		return nil, fmt.Errorf("open %s: %w", name, fs.ErrNotExist)
	}
	return []byte(text), nil
}

// arguments cuts a line at "|", after a usual input and output.
func arguments(line string) []string { return strings.Split("-input|in|-output|out|"+line, "|") }

func list(words ...string) flow.Command { return flow.Command{Args: words} }

var streamingCases = map[string]func(*flow.Step, *flow.MapReduce){
	"-mapper|cat": func(*flow.Step, *flow.MapReduce) {},
	`-mapper|sed -e "s/a b/$c/"'x'|-reducer|sum|-combiner|"uniq -c"`: func(_ *flow.Step, b *flow.MapReduce) {
		b.Mapper, b.Reducer, b.Combiner = list("sed", "-e", "s/a b/$c/", "x"), list("sum"), list("uniq", "-c")
	},
	"-mapper|cat|-reducer|NONE|-combiner|cat|-numReduceTasks|3": func(s *flow.Step, b *flow.MapReduce) {
		b.Reducer, s.Properties = flow.Command{}, props{propRecursive: "false", propMapOutput: "text"}
	},
	"-mapper|cat|-reducer|Aggregate|-combiner|cat|-Dmapred.reduce.tasks=9|-numReduceTasks|3": func(_ *flow.Step, b *flow.MapReduce) {
		b.Reducer, b.Reducers = flow.Command{Shell: "aggregate"}, new(3)
	},
	"-mapper|cat|-input|a,{b,c}/**|d|--input|in": func(s *flow.Step, _ *flow.MapReduce) {
		s.Input = []flow.Input{{Path: "in"}, {Path: "a"}, {Path: "{b,c}/*"}, {Path: "d"}, {Path: "in"}}
	},
	`-mapper|cat|-D|mapred.input.dir=a\,b,c`: func(s *flow.Step, _ *flow.MapReduce) {
		s.Input = []flow.Input{{Path: "a,b"}, {Path: "c"}, {Path: "in"}}
	},
	"-file|bin/map.py|crlf.py|-mapper|bin/map.py -v|-reducer|crlf.py": func(s *flow.Step, b *flow.MapReduce) {
		s.Files = []string{"bin/map.py", "crlf.py"}
		b.Mapper, b.Reducer = list("/usr/bin/env", "python3", "./map.py", "-v"), list("./crlf.py")
	},
	"-files|s3://b/x#my.own.R,a%20b|-archives|v.tgz#v|-libjars|a.jar,b.jar|-cacheFile|s3://b/c#c|-mapper|my.own.R": func(s *flow.Step, b *flow.MapReduce) {
		s.Files, s.Archives, s.Libjars = []string{"s3://b/x#my.own.R", "a b", "s3://b/c#c"}, []string{"v.tgz#v"}, []string{"a.jar", "b.jar"}
		b.Mapper = list("./my.own.R")
	},
	"-mapper|cat|-cmdenv|A=one two|-cmdenv|B=1 C=a=b": func(s *flow.Step, _ *flow.MapReduce) {
		s.Env = props{"A": "one two", "B": "1", "C": "a=b"}
	},
	"-mapper|cat|-D|stream.num.map.output.key.fields=2|-partitioner|org.apache.hadoop.mapred.lib.KeyFieldBasedPartitioner" +
		"|-jobconf|mapred.text.key.partitioner.options=-k 1,1|-D|mapred.output.key.comparator.class=org.apache.hadoop.mapred.lib.KeyFieldBasedComparator" +
		"|-D|mapred.text.key.comparator.options=-k2,2 -nr|-D|mapred.output.compress=true|-D|mapred.max.split.size=1m" +
		"|-D|mapred.output.compression.codec=org.apache.hadoop.io.compress.GzipCodec": func(_ *flow.Step, b *flow.MapReduce) {
		b.KeyFields, b.PartitionBy, b.SortBy, b.Compress, b.Split.Max = 2, "-k1,1", "-k2,2nr", "gzip", 1<<20
	},
	"-mapper|cat|-partitioner|KeyFieldBasedPartitioner|-D|mapred.text.key.partitioner.options=-k2,2": func(s *flow.Step, _ *flow.MapReduce) {
		s.Properties[propPartitioner], s.Properties[propPartitionerOptions] = "KeyFieldBasedPartitioner", "-k2,2"
	},
	"-mapper|cat|-inputformat|org.apache.hadoop.mapred.lib.NLineInputFormat|-lazyOutput": func(s *flow.Step, b *flow.MapReduce) {
		b.Split.Lines, s.Properties[propIgnoreKey], s.Properties[propOutputFormat] = 1, "false", "LazyOutputFormat"
	},
	"-mapper|org.apache.hadoop.mapred.lib.IdentityMapper|-reducer|org.apache.hadoop.mapred.lib.IdentityReducer": func(s *flow.Step, b *flow.MapReduce) {
		b.Mapper, b.SortBy, s.Properties[propIgnoreKey] = flow.Command{}, "-k1,1n", "false"
	},
	"-mapper|cat|-D|locked=line|-conf|site.xml|-conf|conf/job.xml": func(s *flow.Step, b *flow.MapReduce) {
		b.Reducers, s.Properties["base"], s.Properties["locked"], s.Properties["path"] = new(5), "job", "line", "job/x/${unbound}"
	},
}

func TestParseStreaming(t *testing.T) {
	for line, change := range streamingCases {
		want := mapReduce(flow.MapReduce{Mapper: list("cat"), Reducer: flow.Command{Shell: "identity"}}, props{propRecursive: "false", propReduceOutput: "text"})
		want.Name, want.Input, want.Output = "streaming", []flow.Input{{Path: "in"}}, "out"
		change(&want, want.MapReduce)
		f, warnings, err := ParseStreaming(arguments(line), "/job", readFile)
		if err != nil || len(warnings) > 0 {
			t.Errorf("%s: error %v, warnings %q", line, err, warnings)
		} else if diff := cmp.Diff([]flow.Step{want}, f.Steps, cmpopts.EquateEmpty()); diff != "" {
			t.Errorf("%s (-want +got):\n%s", line, diff)
		}
	}
}

func TestParseStreamingRefuses(t *testing.T) {
	for _, c := range []struct {
		line, want string
		code       int
	}{
		{"-mapper|awk|prog", `unexpected argument "prog"`, ExitFailed},
		{"-maper|cat", `"-maper"`, ExitFailed},
		{"-mapper|-reducer|cat", "-mapper needs a value", ExitFailed},
		{"-numReduceTasks|-1", "-numReduceTasks", ExitFailed},
		{"-input|a,,b", "empty", ExitFailed},
		{"-cmdenv|A", "NAME=VALUE", ExitFailed},
		{"-D|a", "NAME=VALUE", ExitFailed},
		{"-conf|none.xml", "/job/none.xml", ExitFileNotFound},
		{"-archives|absent#a", "/job/absent", ExitFileNotFound},
		{"-conf|broken.xml", "broken.xml is not well-formed", ExitBadConfiguration},
		{"-conf|self.xml", "include itself", ExitBadConfiguration},
		{"-D|a=${b}|-D|b=${a}", "name each other", ExitBadConfiguration},
		{"-mapper|com.example.Mapper", "com.example.Mapper", ExitBadConfiguration},
		{"-D|mapred.reducer.class=com.example.Sum", "com.example.Sum", ExitBadConfiguration},
		{"-outputformat|com.example.Format|-lazyOutput", "com.example.Format", ExitBadConfiguration},
		{"-inputreader|StreamXmlRecord,begin=a", "StreamXmlRecord", ExitBadConfiguration},
		{"-mapper|cat|-io|typedbytes", "typedbytes", ExitBadConfiguration},
		{"-fs|hdfs://name:8020", "hdfs://name:8020", ExitBadConfiguration},
		{"-numReduceTasks|2", "-mapper cat", ExitBadConfiguration},
		{"-D|mapred.output.compress=true|-D|mapred.output.compression.codec=org.apache.hadoop.io.compress.SnappyCodec", "SnappyCodec", ExitBadConfiguration},
	} {
		_, _, err := ParseStreaming(arguments(c.line), "/job", readFile)
		if refusal, ok := errors.AsType[*StreamingError](err); !ok || refusal.Code != c.code || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: %#v (%[2]v); want code %d and %q", c.line, err, c.code, c.want)
		}
	}
	if _, _, err := ParseStreaming([]string{"-info"}, "/job", readFile); !errors.Is(err, ErrHelp) {
		t.Errorf("-info: %v", err)
	}
}

func TestParseStreamingWarns(t *testing.T) {
	for line, want := range map[string]string{
		"-mapper|cat|-mapper|tac": "the first one counts",
		"-mapper|cat|-background": "--detach",
		"-mapper|cat|-jt|yarn:1":  "-jt has no effect",
		"-reducer|wc":             "as by -mapper cat",
		"-mapper|cat > x":         "without a shell",
	} {
		if _, warnings, err := ParseStreaming(arguments(line), "/job", readFile); err != nil || len(warnings) != 1 || !strings.Contains(warnings[0], want) {
			t.Errorf("%s: error %v, warnings %q; want %q", line, err, warnings, want)
		}
	}
}

func TestParseStreamingSetsTheFlowsKeys(t *testing.T) {
	args := []string{"-fs", "s3a://b", "-Dmapred.job.queue.name=etl", "-Dmapred.submit.replication=1", "-input", "/in", "-output", "file:/out", "-mapper", "cat"}
	f, _, err := ParseStreaming(args, "/job", readFile)
	if err != nil {
		t.Fatal(err)
	}
	if step := f.Steps[0]; step.Pool != "etl" || f.Staging.Replication != flow.TierOneZone || step.Input[0].Path != "s3://b/in" || step.Output != "file:/out" {
		t.Errorf("flow %+v", f)
	}
}

func TestExpressionsStayText(t *testing.T) {
	const text = "$${{run.id}}${{"
	f, _, err := ParseStreaming(arguments("-mapper|echo "+text+"|-cmdenv|A="+text+"|-D|a="+text+"|-input|"+text+"|-files|"+text), "/job", readFile)
	if err != nil {
		t.Fatal(err)
	}
	step, err := f.Steps[0].Resolve(&expr.Scope{RunID: "1"})
	if err != nil {
		t.Fatal(err)
	}
	got := []string{step.MapReduce.Mapper.Args[1], step.Env["A"], step.Properties["a"], step.Input[1].Path, step.Files[0]}
	if !slices.Equal(got, slices.Repeat([]string{text}, len(got))) {
		t.Errorf("got %q; want each to be %q", got, text)
	}
}

// FuzzParseStreaming holds that arguments are refused with an exit code, or else
// give a flow whose file reads back the same.
func FuzzParseStreaming(f *testing.F) {
	for line := range streamingCases {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, line string) {
		parsed, _, err := ParseStreaming(arguments(line), "/job", readFile)
		if _, refused := errors.AsType[*StreamingError](err); refused || errors.Is(err, ErrHelp) {
			return
		}
		if err != nil {
			t.Fatalf("an error without an exit code: %v", err)
		}
		file, err := parsed.YAML()
		if err != nil {
			t.Fatal(err)
		}
		again, err := flow.Parse("streaming.yaml", file, Check)
		if err != nil {
			t.Fatalf("%v\n%s", err, file)
		}
		again.Dir = parsed.Dir
		if diff := cmp.Diff(parsed, again, cmpopts.EquateEmpty()); diff != "" {
			t.Fatalf("%s\n(-parsed +read back):\n%s", file, diff)
		}
	})
}
