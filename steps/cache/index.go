package cache

import (
	"context"
	"fmt"
	"path"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
)

const notePrefix = "used-"

// Index holds when each entry of a job's folder was written, by name.
type Index map[string]time.Time

// Index lists a job's folder. What cannot be listed counts as not there.
func (c Cache) Index(ctx context.Context, keys Keys) Index {
	index := Index{}
	for object, err := range c.Store.List(ctx, c.locate(keys.Folder), infra.Listing{}) {
		if err != nil {
			break
		}
		index[keys.Folder+"/"+path.Base(object.Path)] = object.Modified
	}
	return index
}

// Has reports whether the entry was there.
func (x Index) Has(name string) bool {
	_, found := x[name]
	return found
}

// Result names what the job makes of all its splits, given their entries' names.
func (k Keys) Result(splits []string) string {
	return k.Folder + "/" + digest([]byte("result "+strings.Join(splits, " ")))
}

// Edition names the result that reducers made of one particular set of map outputs.
// Mappers need not print the same twice, so parts of different editions are never mixed.
func Edition(result string, stamp uint64) string { return fmt.Sprintf("%s-%x", result, stamp) }

// Part names the entry of one part of an edition.
func Part(edition string, number int) string { return edition + "." + strconv.Itoa(number) }

// Newest returns the latest edition of a result that has all its parts, or "".
func (x Index) Newest(result string, parts int) (newest string) {
	counts := map[string]int{}
	for name := range x {
		if edition, _, _ := strings.Cut(name, "."); strings.HasPrefix(edition, result+"-") {
			if counts[edition]++; counts[edition] == parts && (newest == "" || x[Part(edition, 0)].After(x[Part(newest, 0)])) {
				newest = edition
			}
		}
	}
	return newest
}

// NoteUse records that entries of one folder are in use now, in place of writing them all again.
func (c Cache) NoteUse(ctx context.Context, names []string) error {
	bases := make([]string, len(names))
	for i, name := range names {
		bases[i] = path.Base(name)
	}
	note := path.Join(path.Dir(names[0]), notePrefix+digest([]byte(strings.Join(bases, " "))))
	_, err := task.Write(ctx, c.Store, c.locate(note), bases, infra.Write{Volatile: true})
	return err
}

// Objects lists the whole cache. An object's Modified is when it was last written or reused.
func (c Cache) Objects(ctx context.Context) ([]infra.Object, error) {
	objects, err := infra.Gather(c.Store.List(ctx, c.Root.Join("cache"), infra.Listing{}))
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	used := map[string]time.Time{}
	var group errgroup.Group
	group.SetLimit(width)
	for _, note := range objects {
		folder, name := path.Split(note.Path)
		if !strings.HasPrefix(name, notePrefix) {
			continue
		}
		group.Go(func() error {
			// A note that cannot be read only lets its entries go sooner.
			bases, _, _ := task.Read[[]string](ctx, c.Store, note.Path)
			mu.Lock()
			defer mu.Unlock()
			for _, base := range bases {
				used[folder+base] = later(used[folder+base], note.Modified)
			}
			return ctx.Err()
		})
	}
	err = group.Wait()
	for i, object := range objects {
		objects[i].Modified = later(object.Modified, used[object.Path])
	}
	return objects, err
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
