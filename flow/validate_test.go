package flow_test

import (
	"testing"
	"time"

	"github.com/jobflow/jobflow/flow"
)

func TestValidateRefusesSteps(t *testing.T) {
	for steps, want := range map[string]string{
		"{run: x}":                             `the key "name" is missing`,
		"{name: a b, run: x}":                  "not a valid name",
		"{name: a, run: x}, {name: a, run: y}": `another step in this list is named "a"`,
		"{name: a}":                            "has nothing to do",
		"{name: a, run: x, jar: j}":            "has run and jar",
		"{name: a, run: x, compress: gzip}":    "has run and compress (a map-reduce key)",
		"{name: a, run: []}":                   "must start with a program",
		"{name: a, mapper: cat}":               "has nothing to read",
		"{name: a, run: x}, {name: b, needs: [], mapper: cat}":               "has nothing to read",
		"{name: g, steps: [{name: a, mapper: cat}]}":                         "has nothing to read",
		"{name: a, input: i, combiner: sum}":                                 "combiner has no effect in a map-only step",
		"{name: a, input: i, split: {lines: 1, max: 1MB}}":                   "lines or sizes",
		"{name: a, run: x, input: {path: i, mapper: m}}":                     "only a map-reduce step's inputs",
		"{name: a, run: x, concurrency: 2}":                                  "concurrency has no effect without each",
		"{name: a, run: x, if_exists: skip}":                                 "if_exists has no effect without output",
		"{name: a, run: x, wait: 1h}":                                        "wait has no effect without input",
		"{name: g, ok_exit: 1, steps: [{name: a, run: x}]}":                  "ok_exit has no effect on a group",
		"{name: a, run: x, pool: defalt}":                                    `not declared in bootstrap.pools; did you mean "default"?`,
		"{name: a, run: x, fleet: a.b}":                                      "at most 32 letters",
		"{name: a, run: x, env: {1A: b}}":                                    `"1A" cannot name an environment variable`,
		"{name: a, run: x, schedule: 0 0 30 2 *}":                            "never fires",
		"{name: a, run: x, schedule: {cron: '@daily', timezone: Paris}}":     `"Paris" is not a time zone`,
		"{name: g, steps: [{name: a, run: x, schedule: '@daily'}]}":          "top-level steps",
		"{name: a, run: x, each: {range: 2, glob: g}}":                       "exactly one source",
		"{name: a, run: x, each: {range: -1}}":                               "range must be a whole number",
		"{name: a, run: x, each: 5}":                                         "each: {range: 5}",
		"{name: a, run: x, needs: a}":                                        "needs itself",
		"{name: a, run: x}, {name: g, steps: [{name: b, run: x, needs: a}]}": "put the need on the group",
		"{name: a, run: x, needs: c}, {name: b, run: x}, {name: c, run: x, needs: [], if: steps.b.state == 'failed'}": "a -> c -> b -> a (a needs c; c names steps.b; b has no needs, so it follows a)",

		"{name: a, run: 'echo ${{ params.day }}'}":                                       `add env: {MY_DAY: '${{ params.day }}'} and write "$MY_DAY"`,
		"{name: a, run: x, output: '${{ run.id'}":                                        "has no closing }}",
		"{name: a, run: x, if: '1 +'}":                                                   "ends too soon",
		"{name: a, run: x, if: item == 1}":                                               "only in a step that has each",
		"{name: a, run: x, each: item.list}":                                             "only in a step that has each",
		"{name: a, run: [x, '${{ loop.index }}']}":                                       "only in the rounds",
		"{name: a, run: x, loop: {max: 2}, if: loop.index > 1}":                          "only in the rounds",
		"{name: a, run: x, loop: {max: 2}, output: 'o${{ loop.index }}'}":                "published once",
		"{name: a, run: x, if: values.k == 1}":                                           "write steps.NAME.values",
		"{name: a, run: x, input: '${{ steps.a.output }}'}":                              "cannot name itself",
		"{name: a, run: x, loop: {max: 2, until: steps.a.values.k > 1}}":                 "in until, write counters",
		"{name: count, run: x}, {name: b, run: x, if: steps.cuont.values.k}":             `did you mean "count"?`,
		"{name: g, steps: [{name: a, run: x, if: steps.g.values.k}]}":                    "its own group",
		"{name: g, if: steps.a.values.k, steps: [{name: a, run: x}]}":                    "only the group's until",
		"{name: g, steps: [{name: a, run: x}]}, {name: b, run: x, if: steps.a.values.k}": `there is no step "a" here`,
		"{name: a, run: x, each: [1, 2], output: 'o/${{ run.id }}'}":                     "every item would write",
		"{name: g, each: [1, 2], steps: [{name: a, run: x, output: o}]}":                 "every item would write",
		"{name: g, loop: {max: 2}, steps: [{name: a, run: x, output: o}]}":               "every round would write",
	} {
		t.Run(steps, func(t *testing.T) {
			_, err := flow.Parse("f.yaml", []byte("steps: ["+steps+"]"))
			wantProblems(t, err, "1:…"+want)
		})
	}
}

func TestValidateRefusesFlowKeys(t *testing.T) {
	for keys, want := range map[string]string{
		"params: {a-b: 1, A_B: 2}":                             "would both be $JOBFLOW_PARAM_A_B",
		"params: {day: '${{ run.time }}'}":                     "${{ }} does not work here",
		"secrets: [A=b]":                                       "cannot name an environment variable",
		"env: {A: b}\nsecrets: A":                              "A is a secret",
		"env: {A: '${{ steps.a.output }}'}":                    "before any step runs",
		"staging: {replication: multi-region}":                 "needs replicas",
		"staging: {replicas: s3://b}":                          "only with replication: multi-region",
		"staging: {replication: 0}":                            "one of one-zone",
		"bootstrap: {pools: {p: {min: 3, max: 2}}}":            "min (3) is above its max (2)",
		"bootstrap: {actions: [{name: a}]}":                    `the key "run" is missing`,
		"bootstrap: {actions: [{name: a, run: ['${{ 1 }}']}]}": "does not work in a bootstrap action",
		"notify: {webhook_secret: 'https://hook'}":             "cannot name an environment variable",
		"emr: {cluster: j-1, instances: 2}":                    "would have no effect",
		"weight: 0":                                            "a number above 0",
	} {
		t.Run(keys, func(t *testing.T) {
			_, err := flow.Parse("f.yaml", []byte(keys+"\nsteps: [{name: a, run: x}]"))
			wantProblems(t, err, "1:…"+want)
		})
	}
}

func TestValidateAccepts(t *testing.T) {
	for _, steps := range []string{
		"{name: g, input: i, steps: [{name: a, mapper: cat}, {name: b, needs: [], mapper: cat}]}",
		"{name: a, run: x, output: o}, {name: g, steps: [{name: b, mapper: cat}]}",
		"{name: a, run: x, pool: default}",
		"{name: a, input: i, combiner: sum, properties: {mapred.reduce.tasks: 2}}",
		"{name: g, steps: [{name: g, run: x}, {name: b, run: x, if: steps.g.values.k}]}",
		"{name: a, run: x, needs: [], if: steps.b.values.k}, {name: b, run: x, needs: []}",
		"{name: g, each: [[1]], steps: [{name: a, run: x, each: item, output: 'o/${{ item }}'}]}",
		"{name: g, each: [1, 2], steps: [{name: a, run: x, if: item == 1, output: o}]}",
		"{name: g, each: [1, 2], steps: [{name: a, run: x}, {name: b, run: x, output: '${{ steps.a.values.to }}'}]}",
		"{name: g, loop: {max: 2}, steps: [{name: a, run: x, if: loop.index > 1, output: 'o/${{ loop.index }}'}]}",
		"{name: a, each: [1], loop: {max: 2, from: 'c/${{ item }}', until: values.d < item}, run: [x, '${{ loop.previous }}']}",
	} {
		parse(t, "steps: ["+steps+"]")
	}
}

func TestValidateChecksFlowsBuiltInGo(t *testing.T) {
	f := &flow.Flow{Name: "built", Steps: []flow.Step{
		{Name: "a", Run: flow.Command{Shell: "x", Args: []string{"x"}}},
		{Name: "b", Run: shell("x"), Timeout: -time.Second, OnFailure: "Continue", Loop: &flow.Loop{}},
		{Name: "c", Run: shell("x"), Needs: []string{"z"}},
	}}
	wantProblems(t, f.Validate(),
		`steps.1.loop: the key "max" is missing`,
		"steps.1.timeout: …expected a duration",
		"steps.1.on_failure: …expected one of",
		"steps.0.run: a command has Shell or Args",
		`steps.2.needs.0: there is no step "z"`,
	)
	f.Steps = []flow.Step{{Name: "a", Input: []flow.Input{{Path: "i"}}, MapReduce: &flow.MapReduce{}}}
	same(t, nil, f.Validate())
	wantProblems(t, (&flow.Flow{Steps: f.Steps}).Validate(), "name: the flow needs a name")
}

func TestBindParams(t *testing.T) {
	f := parse(t, "params: {region: eu, day: null, tag: ''}\nsteps: [{name: a, run: x}]")
	got, err := f.BindParams(map[string]string{"day": "007"})
	same(t, nil, err)
	same(t, map[string]string{"region": "eu", "day": "007", "tag": ""}, got)

	_, err = f.BindParams(map[string]string{"dya": "1"})
	wantProblems(t, err, `the flow has no param "dya"; did you mean "day"?`, `the param "day" is required; give it with --param day=VALUE`)
}
