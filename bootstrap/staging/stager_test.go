package staging

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/infra/local"
	"github.com/jobflow/jobflow/infra/memory"
	"github.com/jobflow/jobflow/steps"
)

// recorder notes the requests that move an object's bytes, or ask after one.
type recorder struct {
	infra.Store
	mu       sync.Mutex
	requests []string
}

func (r *recorder) note(request string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.requests = append(r.requests, request)
}

func (r *recorder) count(prefix string) int {
	return len(slices.DeleteFunc(slices.Clone(r.requests), func(request string) bool { return !strings.HasPrefix(request, prefix) }))
}

func (r *recorder) Stat(ctx context.Context, path string) (infra.Object, error) {
	r.note("stat " + path)
	return r.Store.Stat(ctx, path)
}

func (r *recorder) Open(ctx context.Context, path string, part infra.Range) (io.ReadCloser, infra.Object, error) {
	r.note("open " + path)
	return r.Store.Open(ctx, path, part)
}

func (r *recorder) Create(ctx context.Context, path string, w infra.Write) (infra.Draft, error) {
	r.note(fmt.Sprintf("create(%s) %s", w.Class, path))
	return r.Store.Create(ctx, path, w)
}

// fixture is a flow's folder, whose name looks like a glob, and a root.
type fixture struct {
	*testing.T
	store    *recorder
	dir      string
	settings flow.Staging
}

func newStore() infra.Store {
	return infra.Route(local.NewStore(), func() (infra.Store, error) { return memory.NewStore(), nil })
}

func newFixture(t *testing.T) *fixture {
	return &fixture{T: t, store: &recorder{Store: newStore()}, dir: t.TempDir() + "/flow [1]"}
}

func (f *fixture) must(errs ...error) {
	f.Helper()
	if err := errors.Join(errs...); err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) write(name, text string, mode os.FileMode) {
	f.Helper()
	if infra.IsRemote(name) {
		_, err := f.store.Put(f.Context(), name, []byte(text), infra.Write{})
		f.must(err)
		return
	}
	path := filepath.Join(f.dir, name)
	f.must(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), mode))
}

func (f *fixture) stager() *Stager { return NewStager(f.store, "s3://b/root", f.settings) }

func (f *fixture) stage(step *flow.Step) []steps.Artifact {
	f.Helper()
	artifacts, err := f.stager().Stage(f.Context(), f.dir, step)
	f.must(err)
	return artifacts
}

// link lays artifacts out in a new folder.
func (f *fixture) link(cache *Cache, artifacts []steps.Artifact) (dir string, release func()) {
	f.Helper()
	dir = f.TempDir()
	release, err := cache.Link(f.Context(), artifacts, dir)
	f.must(err)
	f.Cleanup(release)
	return dir, release
}

func (f *fixture) holds(dir string, want map[string]string) {
	f.Helper()
	for name, text := range want {
		if got, err := os.ReadFile(filepath.Join(dir, name)); err != nil || string(got) != text {
			f.Errorf("%s holds %.40q, %v; want %.40q", name, got, err, text)
		}
	}
}

func files(paths ...string) *flow.Step { return &flow.Step{Resources: flow.Resources{Files: paths}} }

func archives(paths ...string) *flow.Step {
	return &flow.Step{Resources: flow.Resources{Archives: paths}}
}

func TestWhatIsStagedAppearsInTheTasksFolder(t *testing.T) {
	f := newFixture(t)
	large := strings.Repeat("0123456789", memoryLimit/9)
	for name, text := range map[string]string{
		"src/map.py": "#!/usr/bin/env python3", "src/_helper.py": "helper", "src/.swap.py": "", "lib/pkg/__init__.py": "init", "lib/large": large,
		"common.txt": "common", "udf.jar": "udf", "app.jar": "app", "s3://b/geo.db": large, "s3://b/out/part-0": "0", "s3://b/out/d/part-1": "1", "s3://b/out/_SUCCESS": "",
	} {
		f.write(name, text, 0o644)
	}
	f.write("lib/tool", "binary", 0o700)
	f.must(os.Symlink("pkg/__init__.py", f.dir+"/lib/inner"), os.Symlink("../common.txt", f.dir+"/lib/outer"), os.Mkdir(f.dir+"/lib/empty", 0o755))
	step := files("src/*.py", "src/map.py", "lib/", "s3a://b/geo.db#geo", "s3://b/out#centroids", "hdfs:///shared.txt", "udf.jar")
	step.Libjars, step.Jar = []string{"udf.jar"}, &flow.Jar{Path: "app.jar"}
	artifacts := f.stage(step)

	var got []string
	for _, a := range artifacts {
		got = append(got, string(a.Role)+":"+a.Name)
	}
	if want := "file:_helper.py file:map.py file:lib file:geo file:centroids libjar:udf.jar program:app.jar"; strings.Join(got, " ") != want {
		t.Errorf("staged %v", got)
	}
	dir, _ := f.link(NewCache(f.store, t.TempDir(), 0), artifacts)
	f.holds(dir, map[string]string{
		"_helper.py": "helper", "lib/inner": "init", "lib/outer": "common", "lib/large": large, "geo": large,
		"centroids/part-0": "0", "centroids/d/part-1": "1", "centroids/_SUCCESS": "", "udf.jar": "udf", "app.jar": "app",
	})
	for name, want := range map[string]string{
		"map.py": "-rwx", "_helper.py": "-rw-", "lib/tool": "-r-x", "lib/large": "-r--", "lib/inner": "Lrwx", "lib/empty": "drwx", "geo": "Lrwx",
	} {
		if info, err := os.Lstat(filepath.Join(dir, name)); err != nil || !strings.HasPrefix(info.Mode().String(), want) {
			t.Errorf("%s: got %v, %v; want %s", name, info, err, want)
		}
	}
}

func TestAFoldersHashIsItsContents(t *testing.T) {
	f := newFixture(t)
	f.write("one/a", "a", 0o644)
	f.write("one/b/c", "c", 0o644)
	f.write("two/b/c", "c", 0o600)
	f.write("two/a", "a", 0o664)
	f.must(os.Chtimes(f.dir+"/two/a", time.Time{}, time.Unix(5, 0)))
	if both := f.stage(files("one", "two")); both[0].SHA256 != both[1].SHA256 {
		t.Error("equal folders differ")
	}
	f.must(os.Chmod(f.dir+"/two/a", 0o755))
	if both := f.stage(files("one", "two")); both[0].SHA256 == both[1].SHA256 {
		t.Error("a run bit changes nothing")
	}
}

func TestStagingRefusesByName(t *testing.T) {
	f := newFixture(t)
	f.write("a/x.py", "a", 0o644)
	f.write("b/x.py", "b", 0o644)
	f.must(os.Symlink("../a", f.dir+"/b/out"))
	for want, step := range map[string]*flow.Step{
		"files: a/y.py does not exist; did you mean a/x.py?":          files("a/y.py"),
		"files: s3://b/absent does not exist":                         files("s3://b/absent"),
		"archives: *.tgz matches nothing":                             archives("*.tgz"),
		"a/x.py in files and b/x.py in files would both be called x.": files("a/x.py", "b/x.py"),
		"*/x.py#one must name one file":                               files("*/x.py#one"),
		`cannot be called ".."`:                                       files("a/x.py#.."),
		"names no file":                                               files(""),
		"only jar and spark steps read HDFS":                          files("hdfs:///x"),
		"the link out leads to the folder ../a":                       files("b"),
		"a/x.py cannot be unpacked: it is not a zip":                  archives("a/x.py"),
		"jar: a is a folder":                                          {Jar: &flow.Jar{Path: "a"}},
	} {
		for _, stage := range []func(context.Context, string, *flow.Step) ([]steps.Artifact, error){f.stager().Stage, f.stager().Describe} {
			if _, err := stage(t.Context(), f.dir, step); !strings.Contains(strings.ReplaceAll(fmt.Sprint(err), f.dir+"/", ""), want) {
				t.Errorf("got %v, want %s", err, want)
			}
		}
	}
	if f.store.count("create") > 0 {
		t.Errorf("wrote: %v", f.store.requests)
	}
}

func TestTiers(t *testing.T) {
	for tier, want := range map[flow.Tier][]string{
		"":                   {"create() s3://b/root/artifacts/standard/"},
		flow.TierOneZone:     {"create(one-zone) s3://b/root/artifacts/one-zone/"},
		flow.TierMultiRegion: {"create() s3://b/root/artifacts/multi-region/", "create() s3://west/r/artifacts/multi-region/"},
	} {
		f := newFixture(t)
		f.settings = flow.Staging{Replication: tier, Replicas: []string{"s3://west/r/"}}
		f.write("x", "x", 0o644)
		described, err := f.stager().Describe(t.Context(), f.dir, files("x"))
		f.must(err)
		staged := f.stage(files("x"))[0]
		if !slices.Equal(staged.Copies, described[0].Copies) || len(staged.Copies) != len(want) || f.store.count("create") != len(want) {
			t.Errorf("%s: described %v, staged %v, with %v", tier, described, staged, f.store.requests)
		}
		for _, request := range want {
			if f.store.count(request+staged.SHA256) != 1 {
				t.Errorf("%s: no %s in %v", tier, request, f.store.requests)
			}
		}
	}
}

func TestContentMovesOnceAndIsRefreshedDaily(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.write("s3://b/geo.db", "old", 0)
		stager := f.stager()
		expect := func(when string, stager *Stager, opens, asks, creates int) {
			t.Helper()
			f.store.requests = nil
			var together sync.WaitGroup
			for range 4 {
				together.Go(func() {
					if _, err := stager.Stage(t.Context(), f.dir, files("s3://b/geo.db")); err != nil {
						t.Error(err)
					}
				})
			}
			together.Wait()
			if s := f.store; s.count("open") != opens || s.count("stat s3://b/root") != asks || s.count("create") != creates {
				t.Errorf("%s: %v", when, s.requests)
			}
		}
		expect("at first", stager, 1, 1, 1)
		expect("in a loop", stager, 0, 0, 0)
		time.Sleep(20 * time.Hour)
		later := f.stager()
		expect("in another run", later, 1, 1, 0)
		time.Sleep(5 * time.Hour)
		// Two more looks make sure that gc did not take the fresh copy.
		expect("when the copy is a day old", later, 1, 3, 1)
		f.write("s3://b/geo.db", "new", 0)
		expect("after a change", later, 1, 1, 1)
	})
}

func TestALocalFileRewrittenAtOnceIsStagedAgain(t *testing.T) {
	f := newFixture(t)
	stager, seen := f.stager(), map[string]bool{}
	for i := range 10 {
		f.write("state/n", fmt.Sprint(i), 0o644)
		artifacts, err := stager.Stage(t.Context(), f.dir, files("state", "state/n"))
		f.must(err)
		seen[artifacts[0].SHA256], seen[artifacts[1].SHA256] = true, true
	}
	if len(seen) != 20 {
		t.Errorf("%d distinct hashes", len(seen))
	}
}

func TestALookIsSharedOnlyByStepsThatHadStartedBeforeIt(t *testing.T) {
	f := newFixture(t)
	stager := f.stager()
	hashSince := func(since Moment) string {
		artifacts, err := stager.StageSince(t.Context(), f.dir, files("lib"), since)
		f.must(err)
		if !artifacts[0].Folder || len(artifacts[0].Copies) != 1 {
			t.Errorf("staged %+v", artifacts[0])
		}
		return artifacts[0].SHA256
	}
	f.write("lib/a.py", "old", 0o644)
	start := stager.Now()
	first := hashSince(start)
	f.write("lib/a.py", "new", 0o644)
	if hashSince(start) != first {
		t.Error("a step that started with the first got other files")
	}
	if hashSince(stager.Now()) == first {
		t.Error("a step that started after the change got the old files")
	}
	if _, err := stager.StageSince(t.Context(), f.dir, &flow.Step{Resources: flow.Resources{Libjars: []string{"lib"}}}, start); err == nil {
		t.Error("a folder passed for a jar")
	}
}

func TestALaterRunReadsALargeSourceOnlyIfItMust(t *testing.T) {
	f, memory := newFixture(t), t.TempDir()
	run := func(when, content string, opens, creates int) steps.Artifact {
		t.Helper()
		stager := f.stager()
		stager.RememberIn(memory)
		f.store.requests = nil
		_, err := stager.Describe(t.Context(), f.dir, files("s3://b/geo.db"))
		f.must(err)
		artifacts, err := stager.Stage(t.Context(), f.dir, files("s3://b/geo.db"))
		f.must(err)
		if f.store.count("open") != opens || f.store.count("create") != creates {
			t.Errorf("%s: %v", when, f.store.requests)
		}
		dir, _ := f.link(NewCache(f.store, t.TempDir(), 0), artifacts)
		f.holds(dir, map[string]string{"geo.db": content})
		return artifacts[0]
	}
	spoil := func(change func(record []byte) []byte) {
		records, err := filepath.Glob(memory + "/*")
		if f.must(err); len(records) != 1 {
			t.Fatalf("the records are %v", records)
		}
		record, err := os.ReadFile(records[0])
		f.must(err, os.WriteFile(records[0], change(record), 0o600))
	}
	old, changed := strings.Repeat("o", largeSource), strings.Repeat("n", largeSource)
	f.write("s3://b/geo.db", old, 0)
	run("at first", old, 2, 1)
	run("unchanged", old, 0, 0)
	f.write("s3://b/geo.db", changed, 0)
	stored := run("changed", changed, 2, 1)
	f.must(f.store.Delete(t.Context(), infra.Object{Path: stored.Copies[0]}))
	run("after gc", changed, 1, 1)
	spoil(func(record []byte) []byte { return record[:len(record)-3] })
	run("with a torn record", changed, 1, 0)
	spoil(func(record []byte) []byte {
		return []byte(strings.Replace(string(record), stored.SHA256, strings.Repeat("0", 64), 1))
	})
	run("with a wrong record", changed, 1, 0)
	run("at last", changed, 0, 0)
}

func TestFilesThatDifferOnlyInTheirInodesHaveDifferentVersions(t *testing.T) {
	f := newFixture(t)
	f.write("a", "1", 0o644)
	info, err := os.Stat(f.dir + "/a")
	f.must(err)
	versions := map[string]bool{}
	synctest.Test(t, func(*testing.T) {
		time.Sleep(time.Until(info.ModTime()) + 2*settleTime)
		for range 2 {
			info.Sys().(*syscall.Stat_t).Ino++
			m, err := localMember("", "", info)
			f.must(err)
			versions[m.version] = true
		}
	})
	if len(versions) != 2 {
		t.Errorf("the versions are %v", versions)
	}
}

func TestALocalFileIsRememberedOnlyOnceNoWriteCanHide(t *testing.T) {
	f, memory := newFixture(t), t.TempDir()
	f.write("lib/model", strings.Repeat("m", largeSource), 0o644)
	written, versions := time.Now(), map[string]bool{}
	synctest.Test(t, func(t *testing.T) {
		for _, age := range []time.Duration{mappedTime / 2, 2 * mappedTime} {
			time.Sleep(time.Until(written.Add(age)))
			stager := f.stager()
			stager.RememberIn(memory)
			found, _ := sourceAt(t.Context(), f.store, f.dir+"/lib/model")
			if versions[found.version] {
				t.Error("what was read of the young file stands for the old one")
			}
			versions[found.version] = true
			_, err := stager.Stage(t.Context(), f.dir, files("lib", "lib/model"))
			records, _ := os.ReadDir(memory)
			if want := age > mappedTime && !inMemory(f.dir); err != nil || (len(records) > 0) != want {
				t.Errorf("at an age of %s there are %d records: %v", age, len(records), err)
			}
		}
	})
}
