package expr_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/jobflow/jobflow/flow/expr"
)

type counters = map[string]map[string]int64

func testScope() *expr.Scope {
	steps := map[string]expr.Step{
		"my-step": {
			State: "succeeded", Output: expr.Text("s3://b/out"),
			Values: map[string]expr.Value{"rows": expr.Text(" 12")}, Counters: counters{"My Group": {"n": 3}, "g": {"big": 1<<53 + 1}},
		},
		"2nd-1": {State: "succeeded", Output: expr.List(expr.Text("/a"), expr.Text("/b")), Values: map[string]expr.Value{"score": expr.List(expr.Text("9"), expr.Text("10"))}},
		"quiet": {State: "skipped"},
	}
	return &expr.Scope{
		Params:  map[string]string{"n": "007", "v": "1.10", "day": "20270102", "start-date": "2027-03-13", "dry-run": "no", "region": "eu", "list": "a,b"},
		RunID:   "r1",
		RunTime: time.Date(2027, 1, 2, 1, 30, 0, 5, time.FixedZone("", 3600)),
		Item:    expr.Map(map[string]expr.Value{"rate": expr.Literal("0.10"), "max-depth": expr.Int(4)}), EachIndex: 2,
		LoopIndex: 3, LoopPrevious: "/prev",
		Step: func(name string) (expr.Step, bool) { step, ok := steps[name]; return step, ok },
		Round: &expr.Step{
			Values:   map[string]expr.Value{"delta": expr.Text("1e-4")},
			Counters: counters{"g": {"left": 5}}, Seen: counters{"g": {"left": 9, "changed": 4}},
		},
	}
}

var results = map[string]string{
	// Text stays as typed, and works as a number.
	`[params.n, params.v, item.rate]`: `["007","1.10",0.10]`,
	`params.n + 1`:                    "8",
	`params.n + params.v`:             "8.1",
	`params.n + "1"`:                  "0071",
	`params.region + "-" + params.n`:  "eu-007",
	`"part-" + each.index`:            "part-2",
	`params.n-1`:                      "6",
	`params.n-params.n`:               "0",
	`[params.v == 1.1, params.v == "1.1", params.n != 7, params.region == 1]`: "[true,false,false,false]",
	`[values.delta < 0.001, params.n > params.v, "b" >= "a", 1 < 2 <= 2]`:     "[true,true,true,true]",
	`[7 / 2, 6 / 2, 7 % 4, 2 ** 10, -params.n, 1e6, 0.00001]`:                 "[3.5,3,3,1024,-7,1000000,0.00001]",
	`steps.my-step.counters.g.big + 2`:                                        "9007199254740995",
	`9223372036854775807 + 1 > 0`:                                             "true",

	`[run.id, loop.index, loop.previous, item.max-depth, item["rate"]]`:                                                    `["r1",3,"/prev",4,0.10]`,
	`[steps.my-step.output, steps["my-step"].state, steps.2nd-1.output[-1]]`:                                               `["s3://b/out","succeeded","/b"]`,
	`steps.my-step.counters["My Group"].n * steps.my-step.values.rows`:                                                     "36",
	`"steps.my-step é" + params.start-date`:                                                                                "steps.my-step é2027-03-13",
	`[!params.dry-run, params.dry-run == false, failed(), always()]`:                                                       "[true,true,false,true]",
	`[steps.quiet.values.k ?? 1, steps.quiet.counters.g.n ?? 2, item?.depth, nil ?? 3]`:                                    "[1,2,null,3]",
	`false && 1 / 0 > 0 || params.region in ["eu", "us"] ? "yes" : "no"`:                                                   "yes",
	`["rate" in item, "eu" matches "^e", "eu" startsWith "u", "abc" not contains "b"]`:                                     "[true,true,false,false]",
	`let n = 2; map(1..n, ({id: #, twice: map([#], # * n)}))`:                                                              `[{"id":1,"twice":[2]},{"id":2,"twice":[4]}]`,
	`[params.day[:4], params.day[-2:], (1..5)[1:3], [1] + [2]]`:                                                            `["2027","02",[2,3],[1,2]]`,
	`let s = steps.2nd-1.values.score; [max(s), min(s, 3), sum(s), mean(s), sort(s)]`:                                      `["10",3,19,9.5,["9","10"]]`,
	`[filter(1..4, # % 2 == 0), count(1..4, # > 1), all([], #), any(1..2, # > 1), none([1], # > 0)]`:                       "[[2,4],3,true,true,false]",
	`[int(params.v), float(params.n), abs(-2), ceil(1.2), floor(1.8), round(2.5), pad(7, 3)]`:                              `[1,7,2,2,1,3,"007"]`,
	`split(params.list, ",") | reverse() | join("+") | upper()`:                                                            "B+A",
	`[basename("s3://b/x/y.gz"), dirname("s3://b/x/"), dirname("y"), trimSuffix("y.gz", ".gz"), replace("a/b", "/", "-")]`: `["y.gz","s3://b",".","y","a-b"]`,
	`[len("é"), first(keys(item)), last(values(item)), uniq(flatten(concat([1, [1]], [2])))]`:                              `[1,"max-depth",0.10,[1,2]]`,
	`fromJSON(toJSON(item)).rate`:                                                                                          "0.10",

	`run.time`: "2027-01-02T00:30:00Z",
	`strftime(run.time - duration("1h"), "%F/%H")`:                                     "2027-01-01/23",
	`strftime(run.time-duration("1d") * 2, "%Y%m%d %H:%M", "America/New_York")`:        "20261230 19:30",
	`strftime(params.day, "%F", "America/New_York")`:                                   "2027-01-02",
	`[date(params.day), date("2027-07-01 12:00", "Europe/Paris")]`:                     `["2027-01-02T00:00:00Z","2027-07-01T10:00:00Z"]`,
	`[run.time - date(params.day), duration("1d") / duration("2h"), -duration("90m")]`: `["30m",12,"-1h30m"]`,
	`run.time > "2027-01-02T02:00:00+02:00" && duration("1h") < duration("61m")`:       "true",
	`map(hours(run.time - duration("2h"), run.time), strftime(#, "logs/%F/%H"))`:       `["logs/2027-01-01/22","logs/2027-01-01/23"]`,
	`strftime(days("2027-02-27", "2027-03-02"), "%d")`:                                 `["27","28","01"]`,
	`days(params.start-date, "2027-03-16", "America/New_York")`:                        `["2027-03-13T05:00:00Z","2027-03-14T05:00:00Z","2027-03-15T04:00:00Z"]`,
}

func TestEvaluate(t *testing.T) {
	for source, want := range results {
		if got, err := expr.Evaluate(source, testScope()); err != nil || got.String() != want {
			t.Errorf("%s = %s, %v; want %s", source, got, err, want)
		}
	}
}

func wantError(t *testing.T, source string, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%.80s: got %v, want %q", source, err, want)
	}
}

func TestFaultsFoundBeforeTheRun(t *testing.T) {
	for source, want := range map[string]struct {
		offset  int
		message string
	}{
		`1 + parms.n`:                         {4, `did you mean "params"?`},
		`"é" + run.tiem`:                      {6, `did you mean "time"?`},
		`steps.my-step.outptu`:                {14, `did you mean "output"?`},
		`steps[params.n].output`:              {0, "name a step"},
		`steps.a.state == "success"`:          {17, `"success" is not a state`},
		`params.n = 1`:                        {9, "compare with =="},
		`now()`:                               {0, "use run.time"},
		`strftme(run.time, "%F")`:             {0, `did you mean "strftime"?`},
		`run.time.Format("2006")`:             {9, "no methods"},
		`strftime(run.time)`:                  {0, "write strftime(time, format, zone?)"},
		`strftime(run.time, "%Q")`:            {0, "not a time format"},
		`strftime(run.time, "%F", "Nowhere")`: {0, "not a time zone"},
		`duration("1 hour")`:                  {0, "not a duration"},
		`${{ 1 }} + 1`:                        {1, "drop the ${{ }}"},
		strings.Repeat("1+", 9000) + "1":      {0, "longer than"},
	} {
		_, err := expr.References(source)
		wantError(t, source, err, want.message)
		if fault, ok := errors.AsType[*expr.Error](err); ok && fault.Offset != want.offset {
			t.Errorf("%s: at %d, want %d", source, fault.Offset, want.offset)
		}
	}
}

func TestFaultsFoundInTheRun(t *testing.T) {
	for source, want := range map[string]string{
		`params.region + 1`:         `"eu" is not a number`,
		`params.region < 1`:         `"eu" is not a number`,
		`params.region && true`:     "neither true nor false",
		`1 % 0`:                     "division by zero",
		`item.rat`:                  `did you mean "rate"?`,
		`steps.my-step.values.row`:  `step my-step set no value "row"; write key=value lines to $JOBFLOW_VALUES. Values set: rows`,
		`steps.quiet.output`:        "step quiet (skipped) has no output",
		`steps.2nd-1.output[2]`:     "no position 2",
		`run.time * duration("1h")`: "is not a number",

		`1..100000000`:                                                      "more than 1000000 items",
		`hours("1900-01-01", "2100-01-01")`:                                 "more than 1000000",
		`let l = 1..3000; map(l, map(l, l))`:                                "too much work",
		"let a = [1, 1]; " + strings.Repeat("let a = [a, a]; ", 60) + "a":   "too much work",
		`let a = "` + strings.Repeat("x", 10_000) + `"; replace(a, "", a)`:  "too much work",
		strings.Repeat("(", 60) + "true" + strings.Repeat(" ?: false)", 60): "too complex",
	} {
		_, err := expr.Evaluate(source, testScope())
		wantError(t, source, err, want)
	}
}

func TestAMisspeltCounterCannotPassForConvergence(t *testing.T) {
	for source, want := range map[string]bool{
		`counters.g.left == 0`:                     false,
		`counters.g.changed == 0`:                  true,
		`counters.g.converged > 0`:                 false,
		`loop.index == 3 || counters.g.never == 0`: true,
		`(counters.g.never ?? 0) == 0`:             true,
		`steps.my-step.counters.g.changed == 0`:    true,
	} {
		if got, err := expr.Until(source, testScope()); err != nil || got != want {
			t.Errorf("%s = %v, %v; want %v", source, got, err, want)
		}
	}
	const message = "the loop never reported the counter g.chagned (did you mean g.changed?); if the name is right, " +
		"report it with amount 0 (reporter:counter:g,chagned,0). Counters seen: g.changed, g.left"
	for source, want := range map[string]string{
		`counters.g.chagned == 0`:           message,
		`sum(values(counters.h)) == 0`:      "never reported the counter h.",
		`steps.my-step.counters.g.bgi == 0`: "step my-step never reported",
	} {
		_, err := expr.Until(source, testScope())
		wantError(t, source, err, want)
	}
	_, err := expr.Condition(`steps.my-step.counters.g.changed > 0`, testScope())
	wantError(t, "an if", err, "Counters seen: My Group.n, g.big")
	_, err = expr.Condition(`steps.quiet.counters.g.n > 0`, testScope())
	wantError(t, "a skipped step", err, "step quiet was skipped, so it has no counters")
}

func TestFill(t *testing.T) {
	for template, want := range map[string]string{
		`$HOME ${x} {{ y }}`:                    `$HOME ${x} {{ y }}`,
		`é/${{params.n}}-${{ params.region }}/`: "é/007-eu/",
		`${{ {a: {b: "}}"}} }}`:                 `{"a":{"b":"}}"}}`,
		`${{ "${{" }} x }}`:                     "${{ x }}",
	} {
		if got, err := expr.Fill(template, testScope()); err != nil || got != want {
			t.Errorf("%s = %s, %v; want %s", template, got, err, want)
		}
	}
	_, err := expr.Fill("out/${{ item?.depth }}", testScope())
	wantError(t, "nil", err, "add a default with ??")
}

func TestStoredValuesWorkTheSame(t *testing.T) {
	scope := testScope()
	item, err := expr.Evaluate(`{at: run.time, id: params.n, rate: item.rate, big: steps.my-step.counters.g.big, tags: [true, nil]}`, scope)
	if err != nil {
		t.Fatal(err)
	}
	data, err := json.Marshal(item)
	if err = errors.Join(err, json.Unmarshal(data, &scope.Item)); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(item, scope.Item); diff != "" {
		t.Error(diff)
	}
	const want = "01 007 0.10 9007199254740993"
	if got, err := expr.Fill(`${{ strftime(item.at + duration("1h"), "%H") }} ${{ item.id }} ${{ item.rate }} ${{ item.big }}`, scope); got != want {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
}

func FuzzEvaluate(f *testing.F) {
	for source := range results {
		f.Add(source)
	}
	f.Fuzz(func(t *testing.T, source string) {
		_, _ = expr.Paths("a${{ "+source+" }}", testScope())
		value, err := expr.Evaluate(source, testScope())
		if err != nil {
			return
		}
		if data, err := json.Marshal(value); err != nil {
			t.Errorf("%q gives %q, which cannot be stored: %v", source, data, err)
		}
	})
}

func BenchmarkFill(b *testing.B) {
	scope := testScope()
	for b.Loop() {
		if _, err := expr.Fill(`out/${{ params.region }}/${{ each.index + 1 }}`, scope); err != nil {
			b.Fatal(err)
		}
	}
}
