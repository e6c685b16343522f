package staging

import (
	"archive/zip"
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/jobflow/jobflow/flow"
)

func zipOf(name, text string) string {
	var data bytes.Buffer
	w := zip.NewWriter(&data)
	body, _ := w.Create(name)
	_, _ = io.WriteString(body, text)
	_ = w.Close()
	return data.String()
}

// reads reports whether Read shows a text whole among a step's one artifact.
func (f *fixture) reads(step *flow.Step, text string) (found bool) {
	f.must(Read(f.Context(), f.store, f.stage(step)[0], func(body io.Reader) error {
		data, err := io.ReadAll(body)
		found = found || strings.Contains(string(data), text)
		return err
	}))
	return found
}

func TestReadGoesIntoArchivesWithinArchives(t *testing.T) {
	// Repeats make sure that compression hides it.
	text := strings.Repeat("needle ", 100)
	packed := zipOf("job.py", text)
	for name, data := range map[string]string{"a.zip": packed, "a.pex": "#!/usr/bin/env python3\n" + packed, "a.jar": zipOf("lib/a.jar", packed)} {
		f := newFixture(t)
		f.write("lib/"+name, data, 0o644)
		f.write("outer.zip", zipOf(name, data), 0o644)
		for place, step := range map[string]*flow.Step{"folder": files("lib"), "file": files("outer.zip"), "archive": archives("outer.zip")} {
			if !f.reads(step, text) {
				t.Errorf("%s in a staged %s was not read", name, place)
			}
		}
	}
}

func TestReadGoesIntoEveryFormatAndPassesOverBrokenOnes(t *testing.T) {
	for name, data := range sampleArchives() {
		f := newFixture(t)
		f.write("lib/broken", data[:len(data)/3], 0o644)
		f.write("lib/whole", data, 0o644)
		entries := 0
		f.must(Read(f.Context(), f.store, f.stage(files("lib"))[0], func(body io.Reader) error {
			text, err := io.ReadAll(body)
			if string(text) == "bin/tool" {
				entries++
			}
			return err
		}))
		if entries == 0 {
			t.Errorf("no entry of %s was read", name)
		}
	}
}
