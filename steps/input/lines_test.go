package input_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/infra/memory"
	"github.com/jobflow/jobflow/steps/input"
)

func TestLines(t *testing.T) {
	store := memory.NewStore()
	for text, want := range map[string]string{
		"\ufeffa b\r\n\r\n  \n c\rd":     `["a b" " c" "d"] <nil>`,
		"":                               `[] <nil>`,
		"\xff\xfea\x00":                  "UTF-16",
		"caf\xe9\n":                      `the line "caf\xe9" is not UTF-8`,
		strings.Repeat("x\n", 1_000_001): "limit of 1000000 lines",
	} {
		if _, err := store.Put(t.Context(), "s3://b/list/items.txt", []byte(text), infra.Write{}); err != nil {
			t.Fatal(err)
		}
		lines, err := input.Lines(t.Context(), store, "s3://b/list/items.txt")
		if got := fmt.Sprintf("%q %v", lines, err); !strings.Contains(got, want) {
			t.Errorf("%.20q: got %.80s, want %s", text, got, want)
		}
	}
	for location, want := range map[string]string{"s3://b/list": "is a folder", "s3://b/list/item.txt": "did you mean s3://b/list/items.txt?"} {
		if _, err := input.Lines(t.Context(), store, location); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v", location, err)
		}
	}
}
