package flow

import (
	"fmt"
	"strings"

	"github.com/jobflow/jobflow/flow/suggest"
)

// ParamVariable names the environment variable in which tasks see a param.
func ParamVariable(name string) string {
	return "JOBFLOW_PARAM_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
}

// BindParams returns the value of every param: the given one, else its default.
// Its error is Problems, with each unknown and each missing param.
func (f *Flow) BindParams(given map[string]string) (map[string]string, error) {
	var problems Problems
	declared := sortedKeys(f.Params)
	for _, name := range sortedKeys(given) {
		if _, ok := f.Params[name]; !ok {
			problems = append(problems, Problem{Message: fmt.Sprintf("the flow has no param %q; %s", name, suggest.Hint(name, declared))})
		}
	}
	bound := make(map[string]string, len(declared))
	for _, name := range declared {
		if value, ok := given[name]; ok {
			bound[name] = value
		} else if fallback := f.Params[name]; fallback != nil {
			bound[name] = *fallback
		} else {
			problems = append(problems, Problem{Message: fmt.Sprintf("the param %q is required; give it with --param %s=VALUE", name, name)})
		}
	}
	if problems != nil {
		return nil, problems
	}
	return bound, nil
}
