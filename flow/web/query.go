package web

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/suggest"
)

// taking refuses a query with anything but these parameters, lest a misspelt filter pass for none.
func taking(next http.Handler, names ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := checkQuery(r.URL.RawQuery, names); err != nil {
			writeError(w, statusError{http.StatusBadRequest, err})
		} else {
			next.ServeHTTP(w, r)
		}
	}
}

func checkQuery(raw string, names []string) error {
	query, err := url.ParseQuery(raw)
	for _, name := range slices.Sorted(maps.Keys(query)) {
		if !slices.Contains(names, name) {
			return fmt.Errorf("this request has no parameter %q; %s", name, suggest.Hint(name, names))
		} else if len(query[name]) > 1 {
			return fmt.Errorf("give %s once", name)
		}
	}
	return err
}

// stateOf reads the state to filter by, which is empty for all.
func stateOf(r *http.Request, states flow.States) (flow.State, error) {
	text := r.URL.Query().Get("state")
	state, err := states.Filter(text)
	if err != nil {
		return "", refuse(http.StatusBadRequest, fmt.Sprintf("state=%s: %v", text, err))
	}
	return state, nil
}

// definitionAt refuses a path that names no step, or a round or item that has not begun.
func (p *picture) definitionAt(path string) (*flow.Step, error) {
	definition, begun := definitionOf(p.Definitions(), path), true
	if mark := strings.LastIndexAny(path, "#["); mark >= 0 {
		instance, _, _ := strings.Cut(path[mark:], "/")
		begun = p.Step(path[:mark]+instance) != nil
	}
	if definition == nil || !begun {
		return nil, refuse(http.StatusNotFound, fmt.Sprintf("run %s has no step %q", p.ID, path))
	}
	return definition, nil
}

// scopeOf reads the step to narrow an answer to, which is empty for all.
func scopeOf(r *http.Request, p *picture) (path string, err error) {
	if path = r.URL.Query().Get("path"); path != "" {
		_, err = p.definitionAt(path)
	}
	return path, err
}
