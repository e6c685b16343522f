package serve

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/ticks"
)

// Files returns the file that a path names, or the YAML files directly inside the folder that it names.
func Files(path string) ([]string, error) {
	if info, err := os.Stat(path); err != nil {
		return nil, err
	} else if !info.IsDir() {
		return []string{path}, nil
	}
	entries, err := os.ReadDir(path)
	var files []string
	for _, entry := range entries {
		extension := strings.ToLower(filepath.Ext(entry.Name()))
		if (extension == ".yaml" || extension == ".yml") && !entry.IsDir() && !strings.HasPrefix(entry.Name(), ".") {
			files = append(files, filepath.Join(path, entry.Name()))
		}
	}
	return files, err
}

// Problem is a flow file whose present content is not served.
type Problem struct {
	File    string `json:"file"`
	Message string `json:"message"`
}

// shelf follows the flow files. It is not safe for concurrent use.
type shelf struct {
	paths  []string
	params map[string]string
	load   func(file string) (*flow.Flow, error)
	log    *slog.Logger
	files  map[string]*flowFile
}

type flowFile struct {
	info fs.FileInfo
	// served is the last good version. latest is a later one, which waits for its name to be free.
	served, latest *version
	err            error
}

type duplicateError struct{ name, file, other string }

func (e *duplicateError) Error() string {
	return fmt.Sprintf("%s and %s are both the flow %q, and ticks are kept by that name: give each a name of its own", e.other, e.file, e.name)
}

// scan reads the files that are new or have changed, and forgets those that have gone.
func (s *shelf) scan() {
	present := map[string]bool{}
	for _, path := range s.paths {
		files, err := Files(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			// A folder that cannot be read just now has not lost its flows.
			files = slices.DeleteFunc(slices.Collect(maps.Keys(s.files)), func(file string) bool { return file != path && filepath.Dir(file) != path })
		}
		for _, file := range files {
			present[file] = s.read(file)
		}
	}
	for file := range s.files {
		if !present[file] {
			s.log.Info("flow file gone", "file", file)
			delete(s.files, file)
		}
	}
	for _, file := range s.names() {
		s.promote(file)
	}
}

func (s *shelf) names() []string { return slices.Sorted(maps.Keys(s.files)) }

// read loads a file if it has changed, and reports whether it exists.
func (s *shelf) read(file string) bool {
	info, err := os.Stat(file)
	if errors.Is(err, fs.ErrNotExist) {
		return false
	} else if s.files[file] == nil {
		s.files[file] = &flowFile{}
	}
	known := s.files[file]
	if err == nil && known.info != nil && unchanged(known.info, info) {
		return true
	}
	known.info = info
	if known.latest, err = s.parse(file); err != nil {
		s.fail(file, err)
	}
	return true
}

func unchanged(a, b fs.FileInfo) bool {
	return os.SameFile(a, b) && a.Size() == b.Size() && a.Mode() == b.Mode() && a.ModTime().Equal(b.ModTime())
}

func (s *shelf) parse(file string) (*version, error) {
	f, err := s.load(file)
	if err != nil {
		return nil, err
	}
	v := &version{flow: f, file: file, params: declared(f, s.params)}
	if v.triggers, err = ticks.Triggers(f); err != nil {
		return nil, err
	}
	// A flow with no schedule is given its params when someone runs it.
	if _, err := f.BindParams(v.params); err != nil && len(v.triggers) > 0 {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return v, nil
}

// promote serves a file's latest version, unless another file holds its name.
func (s *shelf) promote(file string) {
	known := s.files[file]
	if known.latest == nil {
		return
	}
	name := known.latest.flow.Name
	for other, rival := range s.files {
		if other != file && rival.served != nil && rival.served.flow.Name == name {
			s.fail(file, &duplicateError{name: name, file: file, other: other})
			return
		}
	}
	s.log.Info("serving", "flow", name, "file", file, "schedules", len(known.latest.triggers))
	known.served, known.latest, known.err = known.latest, nil, nil
}

func (s *shelf) fail(file string, err error) {
	known := s.files[file]
	switch {
	case known.err != nil && known.err.Error() == err.Error():
	case known.served != nil:
		s.log.Error("keeping the last good version of the flow", "file", file, "error", err)
	default:
		s.log.Error("not serving the flow", "file", file, "error", err)
	}
	known.err = err
}

func (s *shelf) versions() (versions []*version) {
	for _, file := range s.names() {
		if served := s.files[file].served; served != nil {
			versions = append(versions, served)
		}
	}
	return versions
}

func (s *shelf) problems() []Problem {
	problems := []Problem{}
	for _, file := range s.names() {
		if err := s.files[file].err; err != nil {
			problems = append(problems, Problem{File: file, Message: err.Error()})
		}
	}
	return problems
}

// check returns, after the first scan, what should stop a server from starting. One
// broken file in a folder does not: the others' schedules must outlive a restart.
func (s *shelf) check() error {
	versions := s.versions()
	var errs []error
	for _, file := range s.names() {
		err := s.files[file].err
		if _, duplicate := errors.AsType[*duplicateError](err); duplicate || len(versions) == 0 || slices.Contains(s.paths, file) {
			errs = append(errs, err)
		}
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(s.params)) {
		if !slices.ContainsFunc(versions, func(v *version) bool { _, has := v.params[name]; return has }) {
			errs = append(errs, fmt.Errorf("--param %s: none of the flows has that param", name))
		}
	}
	return errors.Join(errs...)
}
