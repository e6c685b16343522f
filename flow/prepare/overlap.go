package prepare

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps/input"
)

func nested(a, b string) bool { return infra.Within(a, b) || infra.Within(b, a) }

// checkOverlap refuses an output that overlaps the root or what a query reads.
func (p *Preparer) checkOverlap(output string, query input.Query) error {
	if nested(output, string(p.root)) {
		return fmt.Errorf("output %s overlaps the root %s, which holds jobflow's own state: choose a folder outside it", output, p.root)
	}
	for _, pattern := range query.Paths {
		if reads(pattern, output, query.Recursive) {
			return fmt.Errorf("output %s overlaps the input %s: choose a folder outside it", output, pattern)
		}
	}
	return nil
}

// withOutput adds a step's output, if it names one, to those around it.
func withOutput(around []string, output string) []string {
	if output == "" {
		return around
	}
	return append(slices.Clip(around), output)
}

// checkPlaces refuses a query that would read the root or one of some outputs, also
// if its paths go through symbolic links.
func (p *Preparer) checkPlaces(outputs []string, query input.Query) error {
	for _, output := range outputs {
		if err := p.checkOverlap(output, query); err != nil {
			return err
		}
	}
	root := physical(string(p.root))
	for _, written := range query.Paths {
		base, pattern := input.Base(written), written
		if rest, ok := strings.CutPrefix(written, input.Escape(base)); ok && base != "/" {
			base = physical(base)
			pattern = input.Escape(base) + rest
		}
		for _, output := range outputs {
			if reads(pattern, physical(output), query.Recursive) {
				return linkedError(output, written)
			}
		}
		if !infra.Within(base, root) && query.Recursive && reads(pattern, root, true) {
			return fmt.Errorf("input %s holds the root %s, with jobflow's own state: choose a root outside it, or one whose name starts with _ or a dot", written, p.root)
		}
	}
	return nil
}

func linkedError(output, input string) error {
	return fmt.Errorf("output %s overlaps the input %s through a symbolic link: choose another output, or replace the link with a copy", output, input)
}

// target is an output, and where it really is. Only a local one that exists has such a place.
type target struct{ output, place string }

func targetsOf(outputs []string) []target {
	targets := make([]target, len(outputs))
	for i, output := range outputs {
		if targets[i].output = output; path.IsAbs(output) {
			targets[i].place, _ = filepath.EvalSymlinks(output)
		}
	}
	return targets
}

// checkLinks refuses listed files that really lie in an output. It asks the
// file system once for each folder and link, and nothing for an ordinary file.
func checkLinks(targets []target, files []task.File) error {
	targets = slices.DeleteFunc(slices.Clone(targets), func(t target) bool { return t.place == "" })
	if len(targets) == 0 {
		return nil
	}
	known, last := places{"/": "/"}, ""
	for _, file := range files {
		location := file.Path
		if !file.Link {
			location, _ = path.Split(location)
		}
		if location == last || !path.IsAbs(location) {
			continue
		}
		last = location
		place := known.of(path.Clean(location))
		if at := slices.IndexFunc(targets, func(t target) bool { return infra.Within(place, t.place) }); at >= 0 {
			return linkedError(targets[at].output, file.Path)
		}
	}
	return nil
}

// places remembers where local paths really are.
type places map[string]string

func (p places) of(location string) string {
	place, known := p[location]
	if known {
		return place
	} else if info, err := os.Lstat(location); err == nil && info.Mode()&fs.ModeSymlink != 0 {
		place = physical(location)
	} else {
		place = path.Join(p.of(path.Dir(location)), path.Base(location))
	}
	p[location] = place
	return place
}

// physical follows the symbolic links in as much of a local path as exists.
func physical(location string) string {
	if !path.IsAbs(location) || location == "/" {
		return location
	}
	if resolved, err := filepath.EvalSymlinks(location); err == nil {
		return resolved
	}
	return path.Join(physical(path.Dir(location)), path.Base(location))
}

// reads reports whether an input would read anything of an output, now or once it is written.
func reads(pattern, output string, recursive bool) bool {
	base := input.Base(pattern)
	if infra.Within(base, output) {
		return true
	} else if !infra.Within(output, base) {
		return false
	}
	inside := strings.TrimPrefix(output, strings.TrimSuffix(base, "/"))
	if strings.Contains(inside, "/_") || strings.Contains(inside, "/.") {
		return false
	}
	// A match is read as a file, as a folder of files or, if recursive, to any depth.
	for depth := 0; len(inside) > 0 || depth < 2; depth++ {
		candidate := strings.TrimSuffix(base, "/") + inside
		if depth == 0 {
			candidate += "/part-00000"
		} else {
			inside = strings.TrimSuffix(path.Dir(inside), "/")
		}
		if doublestar.MatchUnvalidated(pattern, candidate) && (recursive || depth < 2) {
			return true
		}
	}
	return recursive && !input.IsGlob(pattern)
}
