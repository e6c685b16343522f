package prepare

import (
	"fmt"
	"path"
	"path/filepath"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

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

// checkPlaces refuses a step that would read the root or its own output, also
// by way of symbolic links. The output is "" if the step names none.
func (p *Preparer) checkPlaces(output string, query input.Query) error {
	if output != "" {
		if err := p.checkOverlap(output, query); err != nil {
			return err
		}
	}
	root, target := physical(string(p.root)), physical(output)
	for _, written := range query.Paths {
		base, pattern := input.Base(written), written
		if rest, ok := strings.CutPrefix(written, input.Escape(base)); ok && base != "/" {
			base = physical(base)
			pattern = input.Escape(base) + rest
		}
		switch {
		case output != "" && reads(pattern, target, query.Recursive):
			return fmt.Errorf("output %s overlaps the input %s through a symbolic link: choose a folder outside it", output, written)
		case !infra.Within(base, root) && query.Recursive && reads(pattern, root, true):
			return fmt.Errorf("input %s holds the root %s, with jobflow's own state: choose a root outside it, or one whose name starts with _ or a dot", written, p.root)
		}
	}
	return nil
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
