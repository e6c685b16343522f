package suggest_test

import (
	"testing"

	"github.com/jobflow/jobflow/flow/suggest"
)

func TestHint(t *testing.T) {
	known := []string{"if", "if_exists", "reducer", "reducers"}
	for typed, want := range map[string]string{
		"reduce":    `did you mean "reducer"?`,
		"If-Exists": `did you mean "if_exists"?`,
		"xy":        "the choices are if, if_exists, reducer, reducers",
	} {
		if got := suggest.Hint(typed, known); got != want {
			t.Errorf("%s: got %s, want %s", typed, got, want)
		}
	}
}
