package staging

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
)

// Cached files are read-only, so that a task does not change one by accident.
const (
	readOnly         fs.FileMode = 0o444
	readOnlyRunnable fs.FileMode = 0o555
)

// unpack extracts an archive into a new folder. Nothing is written outside it, even through links.
func unpack(ctx context.Context, archive io.ReaderAt, size int64, folder string) error {
	if err := os.Mkdir(folder, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer root.Close()
	return walkArchive(ctx, archive, size, func(it item) error {
		err := extract(root, it)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			if err = root.MkdirAll(path.Dir(it.name), 0o755); err == nil {
				err = extract(root, it)
			}
		case errors.Is(err, fs.ErrExist):
			// Of two entries with one name, the later stands.
			if err = root.Remove(it.name); err == nil {
				err = extract(root, it)
			}
		}
		if err != nil {
			return fmt.Errorf("entry %q: %w", it.name, err)
		}
		return nil
	})
}

func extract(root *os.Root, it item) error {
	switch {
	case it.mode.IsDir():
		return root.MkdirAll(it.name, 0o755)
	case it.mode.Type() == fs.ModeSymlink:
		return root.Symlink(it.link, it.name)
	case it.link != "":
		return root.Link(strings.TrimLeft(it.link, "/"), it.name)
	case !it.mode.IsRegular():
		return nil
	}
	file, err := root.OpenFile(it.name, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, it.body)
	if err = errors.Join(err, seal(file, it.mode&0o111 != 0), file.Close()); err != nil {
		return err
	}
	// Python trusts its compiled files only while their sources keep their times.
	return root.Chtimes(it.name, it.modified, it.modified)
}

// seal makes a file read-only, and runnable if it was so or is a #! script.
func seal(file *os.File, executable bool) error {
	var start [2]byte
	if n, _ := file.ReadAt(start[:], 0); executable || string(start[:n]) == "#!" {
		return file.Chmod(readOnlyRunnable)
	}
	return file.Chmod(readOnly)
}
