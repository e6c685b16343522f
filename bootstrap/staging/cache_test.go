package staging

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps"
)

func TestCachesThatShareAFolderFetchOnce(t *testing.T) {
	f := newFixture(t)
	f.write("lib/a", "a", 0o644)
	f.write("map.sh", "map", 0o644)
	artifacts, dir := f.stage(files("lib", "map.sh")), t.TempDir()
	var workers sync.WaitGroup
	for range 8 {
		workers.Go(func() {
			work, _ := f.link(NewCache(f.store, dir, 0), artifacts)
			f.holds(work, map[string]string{"lib/a": "a", "map.sh": "map"})
		})
	}
	workers.Wait()
	if f.store.count("open") != 2 {
		t.Errorf("requests: %v", f.store.requests)
	}
}

func TestABadCopyFallsOverToAReplica(t *testing.T) {
	f := newFixture(t)
	f.settings = flow.Staging{Replication: flow.TierMultiRegion, Replicas: []string{"s3://west", "s3://north"}}
	f.write("x", "right", 0o644)
	artifacts := f.stage(files("x"))
	copies := artifacts[0].Copies
	f.must(f.store.Delete(t.Context(), infra.Object{Path: copies[0]}))
	f.write(copies[1], "wrong", 0)
	dir, _ := f.link(NewCache(f.store, t.TempDir(), 0), artifacts)
	f.holds(dir, map[string]string{"x": "right"})

	f.write(copies[2], "right and more", 0)
	_, err := NewCache(f.store, t.TempDir(), 0).Link(t.Context(), artifacts, t.TempDir())
	want := fmt.Sprintf("the staged file x cannot be fetched: %s is missing; %s is corrupt; %s is corrupt", copies[0], copies[1], copies[2])
	if failure, ok := errors.AsType[*task.Failure](err); !ok || failure.Class != task.Fatal || failure.Message != want {
		t.Errorf("got %v", err)
	}
}

func TestATaskCannotSpoilFilesForLaterTasks(t *testing.T) {
	large := strings.Repeat("x", copyLimit+1)
	for _, stillRunning := range []bool{false, true} {
		f := newFixture(t)
		want := map[string]string{"small": "small", "large": large, "lib/a": "a", "data/b": "b"}
		for name, text := range want {
			f.write(name, text, 0o644)
		}
		artifacts, cache := f.stage(files("small", "large", "lib", "data")), NewCache(f.store, t.TempDir(), 0)
		first, release := f.link(cache, artifacts)
		for _, name := range []string{"small", "large", "lib/a"} {
			path := filepath.Join(first, name)
			f.must(os.Chmod(path, 0o644), os.WriteFile(path, []byte(strings.ToUpper(want[name])), 0), os.Chmod(path, 0o444))
		}
		f.must(os.Remove(first + "/data/b"))
		if !stillRunning {
			release()
		}
		second, _ := f.link(cache, artifacts)
		f.holds(second, want)
		if stillRunning {
			f.holds(first, map[string]string{"lib/a": "A"})
		}
	}
}

func TestLeastRecentlyUsedEntriesGoButNotThoseInUse(t *testing.T) {
	f := newFixture(t)
	artifacts := map[rune][]steps.Artifact{}
	for _, name := range "abcd" {
		f.write(string(name)+"/file", strings.Repeat(string(name), 1000), 0o644)
		artifacts[name] = f.stage(files(string(name)))
	}
	dir := t.TempDir()
	abandoned := filepath.Join(dir, strings.Repeat("0", 64)+"-file-0")
	f.must(os.Mkdir(abandoned, 0o700))
	cache := NewCache(f.store, dir, 3500)
	busy, _ := f.link(cache, artifacts['a'])
	var fetched string
	for _, name := range "bcbdbc" {
		f.store.requests = nil
		_, release := f.link(cache, artifacts[name])
		release()
		fetched += strings.Repeat(string(name), f.store.count("open"))
	}
	f.holds(busy, map[string]string{"a/file": strings.Repeat("a", 1000)})
	if entries, err := os.ReadDir(dir); fetched != "bcdc" || len(entries) != 3 {
		t.Errorf("fetched %s, and kept %v, %v", fetched, entries, err)
	}
}

func BenchmarkLinkAScript(b *testing.B) {
	store, dir := newStore(), b.TempDir()
	if err := os.WriteFile(dir+"/map.awk", []byte("{ print }"), 0o644); err != nil {
		b.Fatal(err)
	}
	artifacts, err := NewStager(store, "s3://b", flow.Staging{}).Stage(b.Context(), dir, files("map.awk"))
	cache, work := NewCache(store, b.TempDir(), 0), b.TempDir()
	for b.Loop() && err == nil {
		var release func()
		if release, err = cache.Link(b.Context(), artifacts, work); err == nil {
			release()
			err = os.Remove(work + "/map.awk")
		}
	}
	if err != nil {
		b.Fatal(err)
	}
}
