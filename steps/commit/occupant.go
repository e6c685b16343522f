package commit

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
)

// finderName is a file that macOS leaves in any folder that someone looks at.
const finderName = ".DS_Store"

// isBookkeeping reports whether a name in an output is the commit's and not a part's.
func isBookkeeping(name string) bool {
	return name == SuccessName || name == ClaimName || name == manifestName
}

// isStandard reports whether a name alone shows that a job, here or on Hadoop, wrote the file.
func isStandard(name string) bool {
	if strings.HasPrefix(name, ".") && strings.HasSuffix(name, ".crc") {
		name = strings.TrimSuffix(name[1:], ".crc")
	}
	return isBookkeeping(name) || strings.HasPrefix(name, "part-") && !strings.Contains(name, "/")
}

func checkName(name string) error {
	switch {
	case !filepath.IsLocal(name) || path.Clean(name) != name || name == "." || isBookkeeping(name):
		return fmt.Errorf("%q cannot be the name of a part", name)
	case !utf8.ValidString(name):
		return fmt.Errorf("the name of the output file %q is not UTF-8: rename it", name)
	}
	return nil
}

// withManifest checks the parts' names, and adds a list of those that are not standard.
func withManifest(parts []task.Part) ([]task.Part, error) {
	var others []string
	seen := make(map[string]bool, len(parts))
	for _, part := range parts {
		if err := checkName(part.Name); err != nil {
			return nil, err
		}
		switch name := part.Name; {
		case seen[name]:
			return nil, fmt.Errorf("two tasks wrote %q", name)
		case !isStandard(name):
			others = append(others, name)
		}
		seen[part.Name] = true
	}
	if others == nil {
		return parts, nil
	}
	slices.Sort(others)
	data, err := task.Encode(others)
	return append(slices.Clip(parts), task.Part{Name: manifestName, Data: data}), err
}

// occupant is what an output folder holds.
type occupant struct {
	folder string
	// files holds the objects by their path inside the folder, less the claim.
	files map[string]infra.Object
	// vouched lists files that a job is known to have written, besides those in the manifest.
	vouched []string
}

func (o occupant) has(name string) bool {
	_, ok := o.files[name]
	return ok
}

// admit applies if_exists.
func (o occupant) admit(ctx context.Context, store infra.Store, target Target) (skip bool, err error) {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(o.files)), func(name string) bool { return path.Base(name) == finderName })
	switch {
	case len(names) == 0:
		return false, nil
	case target.IfExists == flow.IfExistsOverwrite:
		return false, o.checkReplaceable(ctx, store, target, names)
	case !o.has(SuccessName):
		return false, fmt.Errorf("output %s already exists, and holds %q but no %s: choose another folder, remove this one, or set if_exists: overwrite",
			target.Path, names[0], SuccessName)
	case target.IfExists == flow.IfExistsSkip:
		return true, nil
	}
	return false, fmt.Errorf("output %s already exists: remove it, or set if_exists to overwrite or skip", target.Path)
}

func (o occupant) checkReplaceable(ctx context.Context, store infra.Store, target Target, names []string) error {
	others := slices.DeleteFunc(names, isStandard)
	if len(others) == 0 {
		return nil
	}
	listed, err := o.manifest(ctx, store)
	if err != nil {
		return err
	}
	written := slices.Concat(listed, o.vouched)
	slices.Sort(written)
	for _, name := range others {
		if _, ok := slices.BinarySearch(written, name); !ok {
			return fmt.Errorf("output %s holds %q, which no job wrote, and if_exists: overwrite removes only what a job wrote: move it away or choose another folder",
				target.Path, name)
		}
	}
	return nil
}

func (o occupant) manifest(ctx context.Context, store infra.Store) ([]string, error) {
	if !o.has(manifestName) {
		return nil, nil
	}
	location := infra.Join(o.folder, manifestName)
	data, _, err := infra.ReadAll(ctx, store, location)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	names, err := task.Decode[[]string](data)
	if _, newer := errors.AsType[*task.NewerFormatError](err); newer {
		return nil, fmt.Errorf("%s: %w", location, err)
	}
	// A damaged manifest vouches for nothing, so the files that it listed are refused.
	return names, nil
}

func isFileError(target Target) error {
	return fmt.Errorf("output %s is a file, and an output is a folder of parts: remove the file or choose another path", target.Path)
}
