package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
)

// Each download holds a connection and a file, so all attempts together have a limit too.
const (
	downloadsAtOnce = 64
	downloadsInAll  = 128
)

// showInput fills a new folder with links to the local files and copies of the remote ones.
func (k kind) showInput(ctx context.Context, files []task.File, dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(downloadsAtOnce)
	for i, name := range InputNames(files) {
		group.Go(func() error {
			if err := k.downloads.Acquire(ctx, 1); err != nil {
				return err
			}
			defer k.downloads.Release(1)
			err := show(ctx, k.store, files[i].Object, dir, name)
			if errors.Is(err, infra.ErrChanged) || errors.Is(err, fs.ErrNotExist) {
				source := files[i].Source().Path
				return &task.Failure{Class: task.Fatal, Message: "input " + source + " changed or was removed after the step listed it", Input: source}
			}
			return err
		})
	}
	return group.Wait()
}

func show(ctx context.Context, store infra.Reader, object infra.Object, dir, name string) error {
	to := filepath.Join(dir, name)
	if strings.Contains(name, "/") {
		if err := os.MkdirAll(filepath.Dir(to), 0o755); err != nil {
			return err
		}
	}
	if !infra.IsRemote(object.Path) {
		return os.Symlink(object.Path, to)
	}
	body, _, err := store.Open(ctx, object.Path, infra.Range{Version: object.Version})
	if err != nil {
		return err
	}
	defer body.Close()
	file, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, body)
	return errors.Join(err, file.Close())
}

// InputNames gives each file a name of its own. Files whose names collide are numbered
// in input order; if parts collide all of them are, so that they stay in order as a whole.
func InputNames(files []task.File) []string {
	names := make([]string, len(files))
	uses := map[string]int{}
	for i, file := range files {
		// A key on S3 may hold "..", which must not lead out of the folder.
		names[i] = path.Clean("/" + cmp.Or(file.Name, path.Base(file.Source().Path)))[1:]
		uses[names[i]]++
		for folder := path.Dir(names[i]); folder != "."; folder = path.Dir(folder) {
			uses[folder]++
		}
	}
	families := map[string][]int{}
	var order []string
	for i, name := range names {
		family := name
		if isPart(name) {
			family = path.Dir(name) + "/"
		}
		if families[family] == nil {
			order = append(order, family)
		}
		families[family] = append(families[family], i)
	}
	for _, family := range order {
		if slices.ContainsFunc(families[family], func(i int) bool { return uses[names[i]] > 1 }) {
			number(names, families[family], uses)
		}
	}
	return names
}

// number renames the members of one family, to names that nothing uses.
func number(names []string, members []int, uses map[string]int) {
	width := len(strconv.Itoa(len(members)))
	for position, i := range members {
		stem, extension := cutExtension(names[i])
		count := fmt.Sprintf("%0*d", width, position+1)
		if isPart(names[i]) {
			// The old number goes last, where it no longer decides the order.
			at := strings.LastIndexByte(stem, '/') + 1
			stem, count = stem[:at]+"part", count+stem[at+len("part"):]
		}
		name := stem + "-" + count + extension
		for uses[name] > 0 {
			count += "_"
			name = stem + "-" + count + extension
		}
		names[i], uses[name] = name, 1
	}
}

func isPart(name string) bool { return strings.HasPrefix(path.Base(name), "part-") }

// cutExtension cuts at the first dot of the base name, so that .csv.gz stays whole.
func cutExtension(name string) (stem, extension string) {
	start := strings.LastIndexByte(name, '/') + 2
	if dot := strings.IndexByte(name[min(start, len(name)):], '.'); dot >= 0 {
		return name[:start+dot], name[start+dot:]
	}
	return name, ""
}
