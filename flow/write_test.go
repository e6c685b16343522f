package flow_test

import (
	"bytes"
	"encoding/json"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/goccy/go-yaml"
	"github.com/google/go-cmp/cmp"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"pgregory.net/rapid"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/expr"
)

func writeYAML(t testing.TB, f *flow.Flow) string {
	t.Helper()
	data, err := f.YAML()
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestYAMLIsReadable(t *testing.T) {
	const text = `name: wordcount
params:
  day: null
files: [map.awk, lib/]
steps:
  - name: count
    input: books/
    output: out/${{ params.day }}
    mapper: awk '{print $1}'
    reducer: sum
    split:
      max: 64MiB
    timeout: 2h
  - name: report
    needs: []
    run: |
      one
      two
`
	same(t, text, writeYAML(t, parse(t, text)))
}

func TestEveryKeySurvivesYAMLAndJSON(t *testing.T) {
	f := parse(t, string(everyKey(t)))
	same(t, f, parse(t, writeYAML(t, f)))

	data, err := json.Marshal(f)
	same(t, nil, err)
	var stored *flow.Flow
	same(t, nil, json.Unmarshal(data, &stored))
	same(t, f, stored)
}

// awkwardText draws text that YAML is apt to read as something else.
func awkwardText() *rapid.Generator[string] {
	pieces := strings.Split("a|é|007|1.10|no|null|~|<<|---|...|-| |  |\t|\n|\n\n|\r|:|: |#| #|'|\"|\\|,|[|]|{|}|*|&|!|>|%|@|`|?|$|/|./|\u00a0|\u2028|\ufeff|\x01|😀", "|")
	joined := rapid.Map(rapid.SliceOfN(rapid.SampledFrom(append(pieces, "|")), 0, 6), func(p []string) string { return strings.Join(p, "") })
	return rapid.OneOf(joined, rapid.String()).Filter(func(s string) bool { return !expr.IsTemplate(s) })
}

func itemValue(depth int) *rapid.Generator[flow.Value] {
	choices := []*rapid.Generator[flow.Value]{rapid.Map(awkwardText(), expr.Text), rapid.Map(rapid.Int(), expr.Int[int]), rapid.Map(rapid.Bool(), expr.Bool)}
	if depth > 0 {
		choices = append(choices,
			rapid.Map(rapid.SliceOfN(itemValue(depth-1), 0, 3), func(items []flow.Value) flow.Value { return expr.List(items...) }),
			rapid.Map(rapid.MapOfN(awkwardText(), itemValue(depth-1), 0, 3), expr.Map))
	}
	return rapid.OneOf(choices...)
}

func drawStep(t *rapid.T, name string, depth int) flow.Step {
	word := awkwardText().Filter(func(s string) bool { return strings.TrimSpace(s) != "" })
	command := rapid.OneOf(rapid.Map(word, shell), rapid.Map(rapid.SliceOfN(word, 1, 4), func(args []string) flow.Command { return flow.Command{Args: args} }))
	step := flow.Step{Name: name, Input: []flow.Input{{Path: word.Draw(t, "input")}}, Timeout: time.Duration(rapid.Int64Min(0).Draw(t, "timeout"))}
	step.Files = rapid.SliceOfN(word, 1, 3).Draw(t, "files")
	step.Properties = rapid.MapOfN(word, awkwardText(), 1, 2).Draw(t, "properties")
	if rapid.Bool().Draw(t, "each") {
		step.Each = &flow.Each{Items: append([]flow.Value{}, rapid.SliceOfN(itemValue(2), 0, 3).Draw(t, "items")...)}
		step.Needs = []string{}
	}
	switch rapid.IntRange(0, 2+depth).Draw(t, "body") {
	case 0:
		step.Run = command.Draw(t, "run")
	case 1:
		step.MapReduce = &flow.MapReduce{Split: flow.Split{Max: rapid.Int64Min(0).Draw(t, "max")}, Reducers: rapid.Ptr(rapid.IntRange(-1, 9), true).Draw(t, "reducers")}
	case 2:
		step.MapReduce, step.Input[0].Mapper = &flow.MapReduce{}, command.Draw(t, "mapper")
	default:
		step.Steps = []flow.Step{drawStep(t, "inner", depth-1)}
	}
	return step
}

func TestYAMLParsesBackEqual(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := &flow.Flow{Name: "f", Params: map[string]*string{"p": rapid.Ptr(awkwardText(), true).Draw(t, "param")}}
		for i := range rapid.IntRange(1, 2).Draw(t, "steps") {
			f.Steps = append(f.Steps, drawStep(t, strconv.Itoa(i), 1))
		}
		data, err := f.YAML()
		if err != nil {
			t.Fatal(err)
		}
		got, err := flow.Parse("f.yaml", data)
		if err != nil {
			t.Fatalf("%v\nin:\n%s", err, data)
		}
		if diff := cmp.Diff(f, got); diff != "" {
			t.Fatalf("%s\nin:\n%s", diff, data)
		}
	})
}

func compileSchema(t *testing.T) func(text string) error {
	t.Helper()
	data, err := flow.Schema()
	same(t, nil, err)
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(data))
	same(t, nil, err)
	compiler := jsonschema.NewCompiler()
	same(t, nil, compiler.AddResource("flow.json", document))
	schema := compiler.MustCompile("flow.json")
	return func(text string) error {
		data, err := yaml.YAMLToJSON([]byte(text))
		same(t, nil, err)
		instance, err := jsonschema.UnmarshalJSON(bytes.NewReader(data))
		same(t, nil, err)
		return schema.Validate(instance)
	}
}

func TestSchemaAgreesWithTheParser(t *testing.T) {
	validate := compileSchema(t)
	same(t, nil, validate(string(everyKey(t))))
	for _, step := range []string{"{name: a, rnu: x}", "{run: x}", "{name: a b}", "{name: a, attempts: 0}", "{name: g, steps: [{name: a, if_exists: replace}]}"} {
		if validate("steps: ["+step+"]") == nil {
			t.Errorf("the schema accepts %s", step)
		}
	}
}

func TestReferenceCoversEveryKeyAndItsExamplesAreValid(t *testing.T) {
	page, err := os.ReadFile("../docs/flow-file.md")
	same(t, nil, err)
	schema, err := flow.Schema()
	same(t, nil, err)
	for _, match := range regexp.MustCompile(`"([a-z_]+)": \{\s+"description"`).FindAllSubmatch(schema, -1) {
		if !regexp.MustCompile("[`.]" + string(match[1]) + "`").Match(page) {
			t.Errorf("the reference does not describe %s", match[1])
		}
	}
	validate := compileSchema(t)
	for _, match := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(page, -1) {
		parse(t, string(match[1]))
		same(t, nil, validate(string(match[1])))
	}
}
