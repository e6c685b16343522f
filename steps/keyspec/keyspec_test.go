package keyspec

import (
	"slices"
	"strings"
	"testing"
)

var accepted = map[string]Spec{
	"":                  nil,
	"  ":                nil,
	"-k2":               {{2, 1, 0, 0, false, false}},
	"-k2,2nr":           {{2, 1, 2, 0, true, true}},
	"-k2n,2r":           {{2, 1, 2, 0, true, true}},
	"-k 1.2,1.3":        {{1, 2, 1, 3, false, false}},
	"-r":                {{1, 1, 0, 0, false, true}},
	"-rn":               {{1, 1, 0, 0, true, true}},
	"-k1,1\t-k2,2r -n ": {{1, 1, 1, 0, true, false}, {2, 1, 2, 0, false, true}},
}

func TestParse(t *testing.T) {
	for options, want := range accepted {
		if got, err := Parse(options); err != nil || !slices.Equal(got, want) {
			t.Errorf("Parse(%q) = %v, %v; want %v", options, got, err, want)
		}
	}
}

func TestParseRefuses(t *testing.T) {
	for options, want := range map[string]string{
		"-k":            "write a key as",
		"-k2,2g":        `"-k2,2g"`,
		"-k99999999999": "write a key as",
		"-k0":           "count from 1",
		"-k1.0":         "count from 1",
		"-k3,2":         "ends before it starts",
		"-k1.3,1.2":     "ends before it starts",
		"-t, -k1":       `"-t," is not an option`,
		"2,2":           "is not an option",
		"-":             "is not an option",
	} {
		if _, err := Parse(options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Parse(%q) = %v; want an error with %q", options, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for options := range accepted {
		f.Add(options)
	}
	f.Fuzz(func(t *testing.T, options string) {
		spec, err := Parse(options)
		if err != nil {
			return
		}
		if again, err := Parse(spec.String()); err != nil || !slices.Equal(again, spec) {
			t.Fatalf("%q prints as %q, which parses to %v, %v", options, spec, again, err)
		}
	})
}
