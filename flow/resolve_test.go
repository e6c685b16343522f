package flow_test

import (
	"strings"
	"testing"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/expr"
)

func testScope() *expr.Scope {
	return &expr.Scope{
		Params: map[string]string{"n": "2", "empty": "", "odd": "a b; ${{ run.id }}"},
		Step: func(string) (expr.Step, bool) {
			return expr.Step{Output: expr.List(expr.Text("/a"), expr.List(expr.Text("/b")))}, true
		},
	}
}

func TestResolve(t *testing.T) {
	for written, want := range map[string]string{
		"input: ['${{ steps.x.output }}', c]":                                           "input: [/a, /b, c]",
		"input: ${{ steps.x.output }}/part-*":                                           "input: [/a/part-*, /b/part-*]",
		"input: {path: '${{ 1..2 }}', mapper: [m, '${{ params.n }}']}":                  "input: [{path: 1, mapper: [m, 2]}, {path: 2, mapper: [m, 2]}]",
		"output: o/${{ params.n + 1 }}\nexclude: ${{ ['a', 'b'] }}":                     "output: o/3\nexclude: [a, b]",
		"files: ${{ steps.x.output }}\narchives: ${{ 1 }}#a\nlibjars: ${{ [] }}":        "files: [/a, /b]\narchives: 1#a",
		"env: {A: '${{ 1..2 }}', B: b}\nproperties: {p: '${{ params.n }}'}":             "env: {A: '[1,2]', B: b}\nproperties: {p: 2}",
		"run: [x, '${{ steps.x.output }}', '${{ params.odd }}', '${{ params.empty }}']": "run: [x, /a, /b, 'a b; ${{ run.id }}', '']",
		"mapper: ['${{ 1 }}']\ncombiner: ['${{ 2 }}']\nreducer: ['${{ 3 }}']":           "mapper: [1]\ncombiner: [2]\nreducer: [3]",
		"jar: {path: '${{ 1 }}', class: '${{ 2 }}', args: '${{ 3..4 }}'}":               "jar: {path: 1, class: 2, args: [3, 4]}",
		"spark: {app: '${{ 1 }}', args: '${{ 2 }}', conf: {k: '${{ 3 }}'}}":             "spark: {app: 1, args: 2, conf: {k: 3}}",
		"steps: [{name: a, output: '${{ item }}'}]":                                     "steps: [{name: a, output: '${{ item }}'}]",
	} {
		t.Run(written, func(t *testing.T) {
			step := parseStep(t, written)
			got, err := step.Resolve(testScope())
			same(t, nil, err)
			same(t, parseStep(t, want), got)
			same(t, parseStep(t, written), step)
		})
	}
}

func TestResolveRefuses(t *testing.T) {
	for written, want := range map[string]string{
		"input: ${{ [] }}":              "input: ${{ [] }} gives no paths",
		"input: ${{ params.empty }}":    "the path is empty",
		"output: ${{ steps.x.output }}": "gives 2 paths where one is needed",
		"run: ['${{ [] }}']":            "gives an empty command",
		"env: {A: '${{ 1 / 0 }}'}":      "env.A: in \"${{ 1 / 0 }}\": division by zero",
	} {
		if _, err := parseStep(t, written).Resolve(testScope()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", written, err, want)
		}
	}
}

func TestResolveWithoutExpressionsAllocatesNothing(t *testing.T) {
	step, scope := parseStep(t, "run: [a, b]\ninput: [a, b]\nenv: {A: b}\nfiles: f\noutput: o"), testScope()
	same(t, 0, testing.AllocsPerRun(10, func() { _, _ = step.Resolve(scope) }))
}

func TestEachResolve(t *testing.T) {
	for written, want := range map[string]string{
		"1..params.n": "[1, 2]",
		"[a, '${{ 1..2 }}', [b], {k: '${{ 1 + 1 }}'}]": "[a, 1, 2, [b], {k: 2}]",
		"'[[1], [2]]'":                   "[[1], [2]]",
		"1..0":                           "[]",
		"{range: '${{ params.n * 2 }}'}": "{range: 4}",
		"{glob: '${{ params.n }}/*'}":    "{glob: 2/*}",
		"{lines: '${{ params.n }}'}":     "{lines: 2}",
	} {
		got, err := parseStep(t, "each: "+written).Each.Resolve(testScope())
		same(t, nil, err)
		same(t, *parseStep(t, "each: "+want).Each, got)
	}
	for written, want := range map[string]string{"params.n": "not a list", "{range: '${{ params.odd }}'}": "range must be a whole number"} {
		if _, err := parseStep(t, "each: "+written).Each.Resolve(testScope()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", written, err, want)
		}
	}
}

func TestResourcesWith(t *testing.T) {
	const written = "env: {A: 1, B: 1}\nfiles: [a/map.py, lib/, x#model, a/*.py]\narchives: v.zip#venv"
	outer := parseStep(t, written).Resources
	got := outer.With(parseStep(t, "env: {B: 2}\nproperties: {p: 1}\nfiles: [b/map.py, y/model, b/*.py, venv]").Resources)
	want := parseStep(t, "env: {A: 1, B: 2}\nproperties: {p: 1}\nfiles: [lib/, a/*.py, b/map.py, y/model, b/*.py, venv]").Resources
	want.Archives = []string{}
	same(t, want, got)
	same(t, parseStep(t, written).Resources, outer)
}

func TestGraph(t *testing.T) {
	f := parse(t, `
steps:
  - {name: a, run: x}
  - {name: b, run: x}
  - {name: c, run: x, needs: [], if: steps.a.state == "failed"}
  - name: d
    needs: [c, c]
    loop: {max: 2, until: steps.a.values.done}
    steps:
      - {name: a, run: x}
      - {name: e, run: [x, "${{ steps.a.output }}", "${{ steps.b.output }}"]}
`)
	same(t, []flow.Edges{
		{},
		{Follows: []int{0}, Needs: []int{0}},
		{Needs: []int{0}},
		{Follows: []int{2}, Needs: []int{2, 1}},
	}, flow.Graph(f.Steps))
}

func TestUses(t *testing.T) {
	for keys, want := range map[string]expr.Uses{
		"if: failed() && steps.a.counters.g.n > steps.b.values.k": {Steps: []string{"a", "b"}, Outputs: []string{"b"}, Handler: true},
		"each: [1]\noutput: ${{ item }}":                          {},
		"each: item":                                              {Item: true},
		"steps: [{name: a, if: always(), output: '${{ run.time }}${{ each.index }}'}]": {Item: true, RunTime: true},
	} {
		step := parseStep(t, keys)
		same(t, want, step.Uses())
	}
}

func TestCommandString(t *testing.T) {
	same(t, "a | b", shell("a | b").String())
	same(t, `awk -F, '{print $1}' '' 'it'\''s'`, flow.Command{Args: []string{"awk", "-F,", "{print $1}", "", "it's"}}.String())
}
