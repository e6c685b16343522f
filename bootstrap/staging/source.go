package staging

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps"
	"github.com/jobflow/jobflow/steps/input"
)

// settleTime is how old a local file must be before its time stamp can stand for its
// content: a younger one may be written again within the same tick of the clock.
const settleTime = 2 * time.Second

// mappedTime is how long after a file's time stamp a write through a memory mapping can leave
// that as it is: until the page has gone to the disk. On tmpfs it never does.
const mappedTime = time.Minute

type form struct{ folder, executable bool }

func (f form) describe(artifact *steps.Artifact) error {
	if f.folder && (artifact.Role == steps.RoleLibjar || artifact.Role == steps.RoleProgram) {
		return fmt.Errorf("%s is a folder: name the jars in it, with a glob such as *.jar", artifact.Source)
	}
	artifact.Folder, artifact.Executable = f.folder, f.executable
	return nil
}

// source is a file or folder to be staged, as it was found.
type source struct {
	form form
	// version changes whenever the content does. It is empty if that cannot be told.
	version string
	// fleeting says that the version is not sure enough for later runs.
	fleeting bool
	load     func(context.Context) (*content, error)
}

func sourceAt(ctx context.Context, store infra.Store, location string) (source, error) {
	if !infra.IsRemote(location) {
		if info, err := os.Stat(location); err == nil {
			found, err := localSource(location, info)
			found.fleeting = found.fleeting || inMemory(location)
			return found, err
		}
	}
	// For a local path this only words the error.
	found, err := input.Look(ctx, store, location)
	if err != nil {
		return source{}, err
	}
	if found.Folder {
		return remoteFolder(store, found)
	}
	file := remoteMember(store, "", found.Object)
	// S3 has no run bit, so every file from there gets one, as under YARN.
	return source{form: form{executable: true}, version: file.version, load: file.load}, nil
}

func localSource(location string, info fs.FileInfo) (source, error) {
	if info.IsDir() {
		return localFolder(location)
	}
	file, err := localMember(location, "", info)
	return source{form: form{executable: file.mode&0o100 != 0}, version: file.version, fleeting: file.fleeting, load: func(context.Context) (*content, error) {
		return loadLocal(location)
	}}, err
}

func loadLocal(path string) (*content, error) {
	opened, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	return contentOf(opened)
}

func localMember(location, name string, info fs.FileInfo) (member, error) {
	switch {
	case info.IsDir():
		return member{name: name, mode: fs.ModeDir | 0o755, version: "folder"}, nil
	case info.Mode()&fs.ModeSymlink != 0:
		return localLink(location, name)
	case !info.Mode().IsRegular():
		return member{}, fmt.Errorf("%s is a pipe, socket or device, and only files, folders and links can be staged", location)
	}
	m := member{name: name, mode: 0o644, size: info.Size()}
	m.open = func(context.Context) (io.ReadCloser, error) { return os.Open(location) }
	if info.Mode()&0o111 != 0 {
		m.mode = 0o755
	}
	changed := infra.ChangeTime(info)
	age := time.Since(changed)
	if m.fleeting = age < mappedTime; age > settleTime {
		// A digest from while the file was fleeting must not pass for a sure one later.
		m.version = fmt.Sprint(info.Size(), info.ModTime().UnixNano(), changed.UnixNano(), info.Sys().(*syscall.Stat_t).Ino, m.fleeting)
	}
	return m, nil
}

// localLink keeps a link as it is, unless it is relative and leads out of the folder,
// where it would dangle. The file that it leads to then takes its place.
func localLink(location, name string) (member, error) {
	target, err := os.Readlink(location)
	if err != nil {
		return member{}, err
	}
	if !filepath.IsAbs(target) && !filepath.IsLocal(filepath.Join(filepath.Dir(name), target)) {
		switch info, err := os.Stat(location); {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return member{}, err
		case info.IsDir():
			return member{}, fmt.Errorf("the link %s leads to the folder %s, outside what is staged: stage a folder that holds both, or copy it in", name, target)
		default:
			file, err := localMember(location, name, info)
			file.fleeting = file.fleeting || inMemory(location)
			return file, err
		}
	}
	return member{name: name, mode: fs.ModeSymlink | 0o777, link: target, version: "link " + target}, nil
}

func remoteFolder(store infra.Store, found input.Found) (source, error) {
	members := make([]member, len(found.Inside))
	for i, object := range found.Inside {
		name := strings.TrimPrefix(object.Path, found.Path+"/")
		if !filepath.IsLocal(name) {
			return source{}, fmt.Errorf("the key %s cannot be a file inside a folder", object.Path)
		}
		members[i] = remoteMember(store, name, object)
	}
	return folderSource(members), nil
}

func remoteMember(store infra.Store, name string, object infra.Object) member {
	return member{name: name, mode: 0o644, size: object.Size, version: object.Version, open: func(ctx context.Context) (io.ReadCloser, error) {
		if object.Size == 0 {
			return io.NopCloser(strings.NewReader("")), nil
		}
		body, _, err := store.Open(ctx, object.Path, infra.Range{Version: object.Version})
		return body, err
	}}
}
