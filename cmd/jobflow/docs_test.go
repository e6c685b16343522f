package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/steps/hadoop"
)

// eachPage calls check with the path and text of the README and of each page under docs.
func eachPage(t *testing.T, check func(path, text string)) {
	pages, _ := filepath.Glob("../../docs/*.md")
	for _, path := range append(pages, "../../README.md") {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		check(path, string(data))
	}
}

func TestFlowsInTheDocsAreValid(t *testing.T) {
	count := 0
	eachPage(t, func(path, text string) {
		for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(text, -1) {
			source := block[1]
			if !regexp.MustCompile(`(?m)^steps:`).MatchString(source) {
				// It shows only the flow's own keys.
				source += "steps: [{name: example, run: date}]\n"
			}
			if _, err := flow.Parse(path, []byte(source), hadoop.Check); err != nil {
				t.Errorf("%v\nin:\n%s", err, source)
			}
			count++
		}
	})
	if count < 10 {
		t.Errorf("found only %d flows", count)
	}
}

func TestCommandsInTheDocsExist(t *testing.T) {
	eachPage(t, func(path, text string) {
		for _, line := range regexp.MustCompile("(?m)(?:^|`|[|&] |\\$\\()jobflow ([a-z][^`|&#)\n]*)").FindAllStringSubmatch(text, -1) {
			words := strings.Fields(line[1])
			command := newApp().Command(words[0])
			if command == nil {
				// Prose, in which a line starts with the product's name.
				if !strings.HasPrefix(line[0], "jobflow") {
					t.Errorf("%s: no command in %q", path, line[0])
				}
				continue
			}
			if len(words) > 1 && command.Command(words[1]) != nil {
				command = command.Command(words[1])
			}
			for _, word := range words {
				name, isOption := strings.CutPrefix(strings.TrimRight(word, ",.;"), "--")
				name, _, _ = strings.Cut(name, "=")
				if isOption && name != "help" && !slices.ContainsFunc(command.Flags, func(f cli.Flag) bool { return slices.Contains(f.Names(), name) }) {
					t.Errorf("%s: no option --%s in %q", path, name, line[0])
				}
			}
		}
	})
}

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	eachPage(t, func(path, text string) {
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(?:#([\w-]+))?\)`).FindAllStringSubmatch(text, -1) {
			target := path
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(path), link[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", path, err)
			} else if data, _ := os.ReadFile(target); link[2] != "" && !slices.Contains(anchors(string(data)), link[2]) {
				t.Errorf("%s: %s has no heading %s", path, target, link[2])
			}
		}
	})
}

func anchors(page string) (anchors []string) {
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllStringSubmatch(page, -1) {
		plain := regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading[1]), "")
		anchors = append(anchors, strings.ReplaceAll(plain, " ", "-"))
	}
	return anchors
}
