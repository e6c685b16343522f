package hadoop

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/steps/keyspec"
)

// property is a value with the path of the key that gave it.
type property struct {
	value string
	path  []string
}

// layers holds the properties in force at one place of a flow, by current name.
type layers map[string]property

// with returns the layers with the properties of the flow, bootstrap or step at path on top.
func (l layers) with(properties map[string]string, path ...string) layers {
	merged := layers{}
	maps.Copy(merged, l)
	for name, value := range withCurrentNames(properties) {
		written := name
		if _, ok := properties[name]; !ok {
			written = oldNames()[name]
		}
		merged[name] = property{value, slices.Concat(path, []string{"properties", written})}
	}
	return merged
}

// known returns the values that hold no expression; the others are checked when their step starts.
func (l layers) known() map[string]string {
	values := map[string]string{}
	for name, p := range l {
		if !strings.Contains(p.value, "${{") {
			values[name] = p.value
		}
	}
	return values
}

// problems places faults at the keys that caused them.
func (l layers) problems(faults []fault, stepPath []string) flow.Problems {
	var problems flow.Problems
	for _, f := range faults {
		path := slices.Concat(stepPath, []string{f.key})
		if f.property != "" {
			path = l[f.property].path
		}
		problems = append(problems, flow.Problem{Path: path, Message: path[len(path)-1] + ": " + f.message})
	}
	return problems
}

func flowLayers(f *flow.Flow) layers {
	return layers{}.with(f.Bootstrap.Properties, "bootstrap").with(f.Properties)
}

// walk visits each step, nested ones too, with its path and the properties in force there.
func walk(steps []flow.Step, parent []string, outer layers, visit func(*flow.Step, []string, layers)) {
	for i := range steps {
		step := &steps[i]
		path := slices.Concat(parent, []string{"steps", strconv.Itoa(i)})
		inForce := outer.with(step.Properties, path...)
		visit(step, path, inForce)
		walk(step.Steps, path, inForce, visit)
	}
}

// Check is a flow.Check. It refuses malformed sort_by, partition_by and properties,
// and whatever would change a map-reduce step's result and is not supported.
func Check(f *flow.Flow) flow.Problems {
	top := flowLayers(f)
	r := reader{properties: top.known()}
	r.runSettings()
	problems := top.problems(r.faults, nil)
	walk(f.Steps, nil, top, func(step *flow.Step, path []string, inForce layers) {
		if step.MapReduce == nil {
			return
		}
		layered := *step
		layered.Properties = inForce.known()
		settings, faults := readSettings(&layered)
		faults = append(faults, settings.fieldsBeyondKey(step.MapReduce)...)
		problems = append(problems, inForce.problems(faults, path)...)
	})
	// A property of the flow is at fault once, however many steps inherit it.
	seen := map[string]bool{}
	return slices.DeleteFunc(problems, func(p flow.Problem) bool {
		repeated := seen[p.String()]
		seen[p.String()] = true
		return repeated
	})
}

// fieldsBeyondKey catches options that would quietly sort or partition by nothing.
func (s *Settings) fieldsBeyondKey(body *flow.MapReduce) []fault {
	var faults []fault
	check := func(key, written string, spec keyspec.Spec) {
		if written != "" && s.beyondKey(spec) {
			faults = append(faults, fault{key: key, message: fmt.Sprintf(
				"%s names field %d, but only the key counts and it ends at field %d: set key_fields: %[2]d",
				written, spec.Fields(), s.MapOutput.KeyFields)})
		}
	}
	check("sort_by", body.SortBy, s.SortBy)
	check("partition_by", body.PartitionBy, s.PartitionBy)
	return faults
}

func (s *Settings) beyondKey(spec keyspec.Spec) bool {
	return s.KeyFieldSeparator == s.MapOutput.Separator && spec.Fields() > s.MapOutput.KeyFields
}
