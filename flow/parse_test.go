package flow_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/expr"
)

func parse(t testing.TB, text string) *flow.Flow {
	t.Helper()
	f, err := flow.Parse("f.yaml", []byte(text))
	if err != nil {
		t.Fatalf("%v\nin:\n%s", err, text)
	}
	return f
}

func parseStep(t *testing.T, keys string) flow.Step {
	t.Helper()
	steps, err := flow.ParseSteps("f.yaml", []byte("- name: s\n  "+strings.ReplaceAll(keys, "\n", "\n  ")))
	if err != nil {
		t.Fatalf("%v\nin:\n%s", err, keys)
	}
	return steps[0]
}

func everyKey(t testing.TB) []byte {
	t.Helper()
	data, err := os.ReadFile("testdata/every-key.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func same[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// wantProblems checks that each problem, in order, starts with the text before "…" and holds the text after it.
func wantProblems(t *testing.T, err error, want ...string) {
	t.Helper()
	problems, _ := errors.AsType[flow.Problems](err)
	if len(problems) != len(want) {
		t.Fatalf("got %d problems, want %q:\n%v", len(problems), want, err)
	}
	for i, problem := range problems {
		start, rest, _ := strings.Cut(want[i], "…")
		if got := strings.TrimPrefix(problem.String(), "f.yaml:"); !strings.HasPrefix(got, start) || !strings.Contains(got, rest) {
			t.Errorf("got  %s\nwant %s", got, want[i])
		}
	}
}

func shell(line string) flow.Command { return flow.Command{Shell: line} }

func TestParseFlowKeys(t *testing.T) {
	got := parse(t, string(everyKey(t)))
	got.Steps = nil
	same(t, &flow.Flow{
		Name:    "nightly",
		Params:  map[string]*string{"region": new("eu"), "day": nil, "n": new("3")},
		Secrets: []string{"API_TOKEN"},
		Resources: flow.Resources{
			Env: map[string]string{"LC_ALL": "C"}, Files: []string{"map.py", "lib/", "s3://b/geo.db#geo.db"},
			Archives: []string{"venv.tar.gz#venv"}, Libjars: []string{"udf.jar"}, Properties: map[string]string{"my.region": "${{ params.region }}"},
		},
		Staging: flow.Staging{Root: "s3://bucket/jobflow", Replication: flow.TierMultiRegion, Replicas: []string{"s3://bucket-west/jobflow"}},
		Bootstrap: flow.Bootstrap{
			Scheduler:  flow.Fair,
			Pools:      map[string]flow.Pool{"etl": {Weight: 3, Min: 1, Max: 8}, "adhoc": {}},
			Properties: map[string]string{"mapreduce.map.maxattempts": "4"},
			Actions:    []flow.Action{{Name: "packages", Run: shell("./install.sh")}},
		},
		Weight:   0.5,
		Schedule: &flow.Schedule{Cron: "30 2 * * *", Timezone: "Europe/Paris", Catchup: flow.CatchupLatest, Overlap: flow.OverlapSkip},
		Notify:   &flow.Notify{WebhookSecret: "SLACK_URL", On: []flow.State{flow.Failed, flow.Cancelled}},
		EMR:      flow.EMR{Release: "emr-7.10.0", InstanceType: "m7g.xlarge", Instances: 5, Spot: true, Subnet: "subnet-1", ServiceRole: "a", InstanceRole: "b"},
	}, got)
}

func TestParseStepKeys(t *testing.T) {
	for keys, want := range map[string]flow.Step{
		"run: true":                                       {Run: shell("true")},
		`run: awk '{print $1}' "$HOME" ${X}`:              {Run: shell(`awk '{print $1}' "$HOME" ${X}`)},
		"run: |\n  a\tb\n  # c\n":                         {Run: shell("a\tb\n# c\n")},
		"run: 'cut -d\"\t\"'":                             {Run: shell("cut -d\"\t\"")},
		"run: [echo, 007, 1.10, no, null, 1e3, 0x1F, '']": {Run: flow.Command{Args: []string{"echo", "007", "1.10", "no", "null", "1e3", "0x1F", ""}}},
		"env: {A: 007, B: 1.10, C: no, D: 20270102, E: 2027-01-02, F: ~, G: 1_000, H: !!str 1, I: .inf, J: True, K: 12:30}": {Resources: flow.Resources{Env: map[string]string{
			"A": "007", "B": "1.10", "C": "no", "D": "20270102", "E": "2027-01-02", "F": "~", "G": "1_000", "H": "1", "I": ".inf", "J": "True", "K": "12:30",
		}}},
		"env:\n  EMPTY:\nfiles:":        {Resources: flow.Resources{Env: map[string]string{"EMPTY": ""}}},
		"input: a\nexclude: '*.gz'":     {Input: []flow.Input{{Path: "a"}}, Exclude: []string{"*.gz"}},
		"input: [a, [b, [c]]]":          {Input: []flow.Input{{Path: "a"}, {Path: "b"}, {Path: "c"}}},
		"input: {path: a, mapper: cat}": {Input: []flow.Input{{Path: "a", Mapper: shell("cat")}}, MapReduce: &flow.MapReduce{}},
		"needs: []":                     {Needs: []string{}},
		"needs: a":                      {Needs: []string{"a"}},
		"if: ${{ failed() }}":           {If: "failed()"},
		"loop:\n  until: ${{ values.d < 1 }}\n  max: 1_000\n  from: c": {Loop: &flow.Loop{Until: "values.d < 1", Max: 1000, From: "c"}},
		"schedule: '@daily'":                           {Schedule: &flow.Schedule{Cron: "@daily"}},
		"wait: 7d\ntimeout: 1h30m":                     {Wait: 7 * 24 * time.Hour, Timeout: 90 * time.Minute},
		"ok_exit: 1\nif_exists: Skip":                  {OKExit: []int{1}, IfExists: flow.IfExistsSkip},
		"reducers: auto\ncache: yes":                   {MapReduce: &flow.MapReduce{Reducers: new(flow.AutoReducers), Cache: true}},
		"reducers: 0":                                  {MapReduce: &flow.MapReduce{Reducers: new(0)}},
		"split: {min: 64MB, max: 1.5 GiB, block: 100}": {MapReduce: &flow.MapReduce{Split: flow.Split{Min: 64 << 20, Max: 3 << 29, Block: 100}}},
		"split: {block: 128m}":                         {MapReduce: &flow.MapReduce{Split: flow.Split{Block: 128 << 20}}},
		"jar: a.jar":                                   {Jar: &flow.Jar{Path: "a.jar"}},
		"each: []":                                     {Each: &flow.Each{Items: []flow.Value{}}},
		"each: [007, 1.10, '2', no]":                   {Each: &flow.Each{Items: []flow.Value{expr.Text("007"), expr.Literal("1.10"), expr.Text("2"), expr.Text("no")}}},
		"each: 1..3\nconcurrency: 2":                   {Each: &flow.Each{Expr: "1..3"}, Concurrency: 2},
		"each: ${{ 1..3 }}":                            {Each: &flow.Each{Expr: "1..3"}},
		"each: {range: 5, concurrency: 2}":             {Each: &flow.Each{Range: "5"}, Concurrency: 2},
		"each: {items: [a], concurrency: 2}":           {Each: &flow.Each{Items: []flow.Value{expr.Text("a")}}, Concurrency: 2},
		"each: {glob: in/*}":                           {Each: &flow.Each{Glob: "in/*"}},
		"each: {lines: ids.txt}":                       {Each: &flow.Each{Lines: "ids.txt"}},
	} {
		want.Name = "s"
		t.Run(keys, func(t *testing.T) { same(t, want, parseStep(t, keys)) })
	}
}

func TestMapItemsReachCommandsAsJSON(t *testing.T) {
	item := parseStep(t, "each: [{rate: 0.10, id: 007, on: true, tags: [a<b, '1']}]").Each.Items[0]
	same(t, `{"id":"007","on":true,"rate":0.10,"tags":["a<b","1"]}`, item.String())
}

func TestReplicationAsHadoopsNumber(t *testing.T) {
	for copies, want := range map[string]flow.Tier{"1": flow.TierOneZone, "10": flow.TierStandard} {
		same(t, want, parse(t, "staging: {replication: "+copies+"}\nsteps: [{name: a, run: x}]").Staging.Replication)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	plain := "name: a\nsteps:\n- name: s\n  run: |\n    one\n    two\n"
	for name, text := range map[string]string{
		"BOM":              "\ufeff" + plain,
		"CRLF":             strings.ReplaceAll(plain, "\n", "\r\n"),
		"no final newline": strings.TrimSuffix(plain, "\n"),
		"markers":          "%YAML 1.2\n---\n# note\n" + plain + "...\n",
		"blank lines":      "\n\n" + strings.ReplaceAll(plain, "steps:\n", "\nsteps:  \n  \n") + "\n\n",
		"tabs as spacing":  strings.ReplaceAll(plain, "name: a\n", "name:\ta\t# one\ttwo\n"),
		"JSON":             "{\n\t\"name\": \"a\",\n\t\"steps\": [{\"name\":\"s\", \"run\": \"one\\ntwo\\n\"}]\n}",
	} {
		t.Run(name, func(t *testing.T) { same(t, parse(t, plain), parse(t, text)) })
	}
}

func TestNameDefaultsToTheFilesStem(t *testing.T) {
	for file, want := range map[string]string{"dir/word_count.yaml": "word_count", "my flow.v2.yml": "my flow.v2", "日报.yaml": "日报", "a\nb": "a b", "...yaml": "flow"} {
		f, err := flow.Parse(file, []byte("steps: [{name: a, run: x}]"))
		if err != nil {
			t.Fatal(err)
		}
		same(t, want, f.Name)
	}
}

func TestAFlowsNameIsAnyOneLine(t *testing.T) {
	for name, valid := range map[string]bool{
		"Word count": true, "Données: été/2027 #1": true, strings.Repeat("語", 100): true,
		strings.Repeat("語", 101): false, "two\nlines": false, "\x1b[2J": false, "..": false, " ": false,
	} {
		f := &flow.Flow{Name: name, Steps: []flow.Step{{Name: "a", Run: flow.Command{Shell: "x"}}}}
		if err := f.Validate(); (err == nil) != valid {
			t.Errorf("%q: %v", name, err)
		} else if text, _ := f.YAML(); valid {
			same(t, name, parse(t, string(text)).Name)
		}
	}
}

func TestNoBreakSpacesAreNamedWhereTheyBreakTheFile(t *testing.T) {
	for text, place := range map[string]string{
		"steps:\n__- name: a\n____run: x":                     "2:1",
		"steps:\n  - name: a\n  __run: x":                     "3:3",
		"steps:\n  -_name: a\n    run: x":                     "2:4",
		"steps:\n  - name:_a\n    run: x":                     "2:10",
		"name: é_b\nsteps: [{name: a, run: x, timeout: 5s_}]": "2:38",
	} {
		_, err := flow.Parse("f", []byte(strings.ReplaceAll(text, "_", "\u00a0")))
		if err == nil || !strings.Contains(err.Error(), "f:"+place+": this is a no-break space") {
			t.Errorf("%q: %v", text, err)
		}
	}
	same(t, "echo a:\u00a0b", parse(t, "steps: [{name: a, run: 'echo a:\u00a0b'}]").Steps[0].Run.Shell)
}

func TestAnchorsAndMerges(t *testing.T) {
	got := parse(t, `
x-first: &first {attempts: 2, timeout: 1m}
x-second: &second
  attempts: 3
  run: &line echo hi
steps:
  - timeout: 2m
    <<: [*first, *second]
    name: a
  - {name: b, run: *line}
`)
	same(t, []flow.Step{
		{Name: "a", Run: shell("echo hi"), Attempts: 2, Timeout: 2 * time.Minute},
		{Name: "b", Run: shell("echo hi")},
	}, got.Steps)
}

func TestEveryProblemComesAtOnceWithItsPlace(t *testing.T) {
	check := func(*flow.Flow) flow.Problems {
		return flow.Problems{{Path: []string{"steps", "0", "sort_by"}, Message: "from a check"}}
	}
	_, err := flow.Parse("f.yaml", []byte(`params: {day: null}
wieght: 2
steps:
  - name: count
    inptu: books/
    reducer: sum
    sort_by: -x
    attempts: many
    output: out/é/${{ params.dya }}
  - name: report
    needs: [count, cuont]
    run: a
    run: b
`), check)
	wantProblems(t, err,
		`2:1: unknown key "wieght"; did you mean "weight"?`,
		`5:5: unknown key "inptu"; did you mean "input"?`,
		`7:5: from a check`,
		`8:15: attempts: expected a whole number, 1 or more, found "many"`,
		`9:23: the param "dya" is not declared…did you mean "day"?`,
		`11:20: there is no step "cuont"…did you mean "count"?`,
		`13:5: the key "run" is repeated; it is first on line 12`,
	)
}

func TestFaultyYAMLIsExplained(t *testing.T) {
	const step = "steps:\n  - name: a\n    run: x\n    "
	for text, want := range map[string]string{
		"":                              "1:1: the file is empty",
		"# nothing\n":                   "1:1: the file is empty",
		"- a":                           "1:1: the file: expected a map",
		"name: a":                       `1:1: the key "steps" is missing`,
		"steps: []":                     "1:8: steps: expected at least one step",
		"steps:\n\t- name: a":           "2:1: this line is indented with a tab",
		"\xff\xfes\x00t\x00":            "1:1: …UTF-16",
		"name: a\n# caf\xe9":            "2:1: this line is not UTF-8",
		step + "\n---\nname: b":         "6:…a second YAML document",
		step + "env: {T: \"a\tb\"}":     "4:14: this value holds a tab",
		step + "output: cut -d'\t'":     "4:…this value holds a tab",
		step + "input: [${{ run.id }}]": "4:…put each value with ${{ }} in quotes",
		step + "if: !failed()":          "4:9: …put the value in quotes",
		step + "schedule: */15 * * * *": "4:…starts with * in quotes",
		step + "schedule: @daily":       "4:15: …starts with @ in quotes",
		step + "exclude: *.tmp":         "4:14: …starts with * in quotes",
		step + "output: a: b":           `4:…holds ": "`,
		step + "each: map(1..3, # * 2)": `4:…YAML took " #" for the start of a comment`,
		step + "<<: 1":                  "4:5: << merges maps",
		"a: &a [*a]":                    `1:8: no anchor "a" is defined above`,
		step + "depends_on: []":         `4:5: unknown key "depends_on"; did you mean "needs"?`,
		step + "Timeout: 1s":            `4:5: unknown key "Timeout"; did you mean "timeout"?`,
		step + "colour: red":            `4:5: unknown key "colour"; the keys here are name, needs`,
		step + "timeout: 30   ":         "4:14: timeout: expected a duration such as 90s",
		step + "attempts: 0":            "4:15: attempts: expected a whole number, 1 or more",
		step + "ok_exit: [0, 256]":      "4:18: ok_exit: expected a whole number from 0 to 255",
		step + "on_failure: stop":       "4:17: on_failure: expected one of cancel, terminate, continue",
		step + "output:":                "4:…output: expected a value, found nothing",
		step + "input: []":              "4:12: input: expected at least one path",
		step + "needs:":                 "4:…[] to start at once",
		step + "env: [A=1]":             "4:10: env: expected a map",
		step + "loop: {until: 'true'}":  `4:11: the key "max" is missing`,
		step + "each: {range: 2, concurrency: 1}\n    concurrency: 2": "5:18: concurrency is given both",
	} {
		t.Run(text, func(t *testing.T) {
			_, err := flow.Parse("f.yaml", []byte(text))
			wantProblems(t, err, want)
		})
	}
}

func numbered(n int, format string) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format, i, i+1)
	}
	return text.String()
}

func TestLimits(t *testing.T) {
	for name, c := range map[string]struct{ text, want string }{
		"size":          {strings.Repeat("#", flow.MaxFileSize+1), "larger than 2 MiB"},
		"brackets":      {strings.Repeat("[", 50_000), "nest at most 64"},
		"dashes":        {strings.Repeat("- ", 50_000) + "a", "nest at most 64"},
		"alias depth":   {"a0: &a0 x\n" + numbered(100, "a%[2]d: &a%[2]d [*a%[1]d]\n"), "nest at most 64"},
		"alias breadth": {"a0: &a0 x\n" + numbered(40, "a%[2]d: &a%[2]d [*a%[1]d, *a%[1]d]\n"), "aliases expand"},
		"merges":        {"a0: &a0 {k: v}\n" + numbered(40, "a%[2]d: &a%[2]d {<<: [*a%[1]d, *a%[1]d]}\n"), "aliases expand"},
		"keys":          {numbered(6000, "k%[1]d: v\n"), "at most 5000 keys"},
		"steps":         {"steps:\n" + numbered(10_001, "- {name: s%[1]d, run: x}\n"), "at most 10000 steps"},
		"groups":        {"steps: " + strings.Repeat("[{name: g, steps: ", 17) + "[{name: a, run: x}]" + strings.Repeat("}]", 17), "groups may nest at most 16"},
		"empty items":   {strings.Repeat("-\n", 6000), "may have no value"},
		"empty keys":    {strings.Repeat("- {a, b: }\n- c:\n", 2000), "may have no value"},
		"long key":      {strings.Repeat("k", 2000) + ": v", "at most 1024 bytes"},
		"documents":     {strings.Repeat("---\na\n", 100), "many YAML documents"},
		"problems":      {numbered(1000, "k%[1]d: v\n"), "stopped after 200 problems"},
	} {
		t.Run(name, func(t *testing.T) {
			if _, err := flow.Parse("f.yaml", []byte(c.text)); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %.300v, want %q", err, c.want)
			}
		})
	}
}

func TestLargeFlowsAreWithinTheLimits(t *testing.T) {
	f := parse(t, "steps:\n"+numbered(6000, "- name: s%[1]d\n  env: {A: b,}\n  run:\n  - x\n")+"- name: z\n  run: x\n  each:\n"+numbered(20_000, "  - i%[1]d\n"))
	same(t, 20_000, len(f.Steps[6000].Each.Items))
}

func TestParseStepsLeavesReferencesToValidate(t *testing.T) {
	want := []flow.Step{{Name: "b", Run: shell("x"), Needs: []string{"earlier"}}}
	for _, text := range []string{"- {name: b, run: x, needs: earlier}", "steps: [{name: b, run: x, needs: earlier}]"} {
		got, err := flow.ParseSteps("f.yaml", []byte(text))
		same(t, nil, err)
		same(t, want, got)
	}
	_, err := flow.ParseSteps("f.yaml", []byte("- {name: b, rnu: x}"))
	wantProblems(t, err, `1:13: unknown key "rnu"; did you mean "run"?`)
}

func FuzzParse(f *testing.F) {
	f.Add(everyKey(f))
	f.Add([]byte("x-a: &a {run: 'x'}\nsteps:\n- <<: *a\n  name: a\n  each: [1, {k: \"v\\n\"}]\n  if: >\n    item != 1\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		parsed, err := flow.Parse("f.yaml", data)
		if err == nil {
			same(t, nil, parsed.Validate())
			same(t, parsed, parse(t, writeYAML(t, parsed)))
			return
		}
		problems, _ := errors.AsType[flow.Problems](err)
		if len(problems) == 0 || problems[0].Line < 1 || problems[0].Column < 1 {
			t.Errorf("no position in %v", err)
		}
	})
}
