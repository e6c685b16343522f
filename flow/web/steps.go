package web

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/report"
	"github.com/jobflow/jobflow/infra"
)

// stepBrief is a step, round or item, without what is inside it.
type stepBrief struct {
	Name  string     `json:"name"`
	Path  string     `json:"path"`
	Kind  string     `json:"kind,omitempty"`
	State flow.State `json:"state"`
	// Needs names siblings.
	Needs   []string  `json:"needs,omitempty"`
	Started time.Time `json:"started,omitzero"`
	Ended   time.Time `json:"ended,omitzero"`
	// Progress is in words. Done and Total count tasks or items.
	Progress string `json:"progress,omitempty"`
	Done     int    `json:"done,omitempty"`
	Total    int    `json:"total,omitempty"`
	Item     string `json:"item,omitempty"`
	Reason   string `json:"reason,omitempty"`
	Error    string `json:"error,omitempty"`
}

func briefOfStep(step *history.Step) stepBrief {
	brief := stepBrief{
		Name: step.Name, Path: step.Path, State: step.State, Started: step.Started, Ended: step.Ended,
		Progress: report.Progress(step), Item: step.Item, Reason: step.Reason,
	}
	if step.Error != nil {
		brief.Error = step.Error.Message
	}
	if step.Items > 0 {
		brief.Done, brief.Total = report.Finished(step), step.Items
	} else if step.Job != nil {
		brief.Done, brief.Total = step.Job.Progress()
	}
	return brief
}

// graphOf returns the members of a group, or the top-level steps, those that have not started too.
func graphOf(definitions []flow.Step, group string, p *picture) []stepBrief {
	briefs := make([]stepBrief, len(definitions))
	for i, edges := range flow.Graph(definitions) {
		briefs[i] = briefOfStep(p.stepOrPending(history.MemberPath(group, definitions[i].Name), definitions[i].Name))
		briefs[i].Kind = kindOf(&definitions[i], definitions[i].Name)
		for _, need := range edges.Needs {
			briefs[i].Needs = append(briefs[i].Needs, definitions[need].Name)
		}
	}
	return briefs
}

func (p *picture) stepOrPending(path, name string) *history.Step {
	return cmp.Or(p.Step(path), &history.Step{Name: name, Path: path, Outcome: history.Outcome{State: flow.Pending}})
}

// kindOf says what a step does at a path: an item of it may still loop, and a round does neither.
func kindOf(step *flow.Step, path string) string {
	marks := path[strings.LastIndex(path, "/")+1:]
	switch {
	case step.Each != nil && !strings.Contains(marks, "["):
		return "each"
	case step.Loop != nil && !strings.Contains(marks, "#"):
		return "loop"
	}
	return step.Kind()
}

func definitionOf(steps []flow.Step, path string) (found *flow.Step) {
	for name := range strings.SplitSeq(history.Definition(path), "/") {
		at := slices.IndexFunc(steps, func(step flow.Step) bool { return step.Name == name })
		if at < 0 {
			return nil
		}
		found, steps = &steps[at], steps[at].Steps
	}
	return found
}

// shownValue is how much is shown of an output or value, which after `each` lists every item's.
const shownValue = 500

type stepDetail struct {
	stepBrief
	// Settings holds what the flow file says of the step, in pairs of key and text.
	Settings [][2]string `json:"settings,omitempty"`
	Job      string      `json:"job,omitempty"`
	Output   string      `json:"output,omitempty"`
	// Scratch says that the output lasts only until the run succeeds.
	Scratch  bool              `json:"scratch,omitempty"`
	Values   map[string]string `json:"values,omitempty"`
	Counters flow.Counters     `json:"counters,omitempty"`
	// Members are a group's.
	Members []stepBrief `json:"members,omitempty"`
	// Instances are the rounds or items.
	Instances *instanceList `json:"instances,omitempty"`
	Plots     []plot        `json:"plots,omitempty"`
}

type instanceList struct {
	paging
	Steps  []stepBrief        `json:"steps"`
	States map[flow.State]int `json:"states"`
}

func (s *site) describeStep(r *http.Request, p *picture) (detail stepDetail, err error) {
	path := r.URL.Query().Get("path")
	definition, err := p.definitionAt(path)
	if err != nil {
		return detail, err
	}
	page, err := pagingOf(r)
	if err != nil {
		return detail, err
	}
	state, err := stateOf(r, flow.StepStates)
	if err != nil {
		return detail, err
	}
	step := p.stepOrPending(path, definition.Name)
	detail = stepDetail{stepBrief: briefOfStep(step), Settings: settingsOf(definition), Job: step.JobID, Counters: step.Counters, Values: map[string]string{}}
	if step.Job != nil && !step.Job.Redone && len(step.Counters) == 0 {
		detail.Counters = p.counting[path]
	}
	if outputs := step.Output.Flatten(); !step.Output.IsZero() && len(outputs) > 0 {
		detail.Output, detail.Scratch = abridge(step.Output), infra.Within(outputs[0].String(), string(s.Root))
	}
	for key, value := range step.Values {
		detail.Values[key] = abridge(value)
	}
	switch detail.Kind = kindOf(definition, path); detail.Kind {
	case "group":
		detail.Members = graphOf(definition.Steps, path, p)
	case "loop":
		detail.Plots = plotRounds(step.Steps)
		fallthrough
	case "each":
		detail.Instances = listInstances(step, state, page)
	}
	return detail, nil
}

func abridge(value flow.Value) string {
	if items, isList := value.Items(); isList && len(items) > 3 {
		return fmt.Sprintf("%s, %s, %s and %d more", abridge(items[0]), abridge(items[1]), abridge(items[2]), len(items)-3)
	}
	return fmt.Sprintf("%.*s", shownValue, value.String())
}

func settingsOf(step *flow.Step) [][2]string {
	settings := [][2]string{{"run", step.Run.String()}, {"if", step.If}, {"pool", step.Pool}, {"fleet", step.Fleet}}
	if job := step.MapReduce; job != nil {
		settings = append(settings, [][2]string{{"mapper", job.Mapper.String()}, {"combiner", job.Combiner.String()}, {"reducer", job.Reducer.String()}}...)
	}
	if step.Loop != nil {
		settings = append(settings, [][2]string{{"until", step.Loop.Until}, {"max", fmt.Sprint(step.Loop.Max)}}...)
	}
	return slices.DeleteFunc(settings, func(pair [2]string) bool { return pair[1] == "" })
}

func listInstances(parent *history.Step, state flow.State, page paging) *instanceList {
	list := &instanceList{paging: page, Steps: []stepBrief{}, States: map[flow.State]int{}}
	for _, step := range parent.Steps {
		if list.States[step.State]++; (state == "" || step.State == state) && list.next() {
			list.Steps = append(list.Steps, briefOfStep(step))
		}
	}
	return list
}
