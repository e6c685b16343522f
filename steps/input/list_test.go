package input_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bmatcuk/doublestar/v4"
	"pgregory.net/rapid"

	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/infra/local"
	"github.com/jobflow/jobflow/infra/memory"
	"github.com/jobflow/jobflow/steps/commit"
	"github.com/jobflow/jobflow/steps/input"
)

type fataler interface{ Fatal(...any) }

func put(t fataler, store infra.Store, top string, names ...string) {
	for _, name := range names {
		if _, err := store.Put(context.Background(), top+"/"+name, []byte(name), infra.Write{Volatile: true}); err != nil {
			t.Fatal(err)
		}
	}
}

// onEachStore runs a test locally and remotely, in a folder whose own name looks like a glob.
func onEachStore(t *testing.T, test func(t *testing.T, store infra.Store, top string)) {
	t.Run("local", func(t *testing.T) { test(t, local.NewStore(), t.TempDir()+"/_flow [v2]") })
	t.Run("remote", func(t *testing.T) { test(t, memory.NewStore(), "s3://b/_flow [v2]") })
}

// listed returns "path=name" for each file, or the error, with top left out.
func listed(ctx context.Context, store infra.Store, top string, query input.Query) string {
	locate := func(patterns []string, all bool) []string {
		patterns = slices.Clone(patterns)
		for i, pattern := range patterns {
			if all || strings.Contains(pattern, "/") {
				patterns[i] = input.Escape(top) + "/" + pattern
			}
		}
		return patterns
	}
	query.Paths, query.Exclude = locate(query.Paths, true), locate(query.Exclude, false)
	files, err := input.List(ctx, store, query)
	var words []string
	for _, file := range files {
		words = append(words, file.Path+"="+file.Name+strings.Repeat("+", file.Entry))
	}
	if _, missing := errors.AsType[*input.MissingError](err); missing {
		words = append(words, "missing:")
	}
	if err != nil {
		words = append(words, err.Error())
	}
	return strings.NewReplacer(top+"/", "", input.Escape(top)+"/", "").Replace(strings.Join(words, " "))
}

func paths(patterns ...string) input.Query { return input.Query{Paths: patterns, Recursive: true} }

func excluding(path string, exclude ...string) input.Query {
	return input.Query{Paths: []string{path}, Exclude: exclude, Recursive: true}
}

func successful(path string) input.Query {
	return input.Query{Paths: []string{path}, Recursive: true, RequireSuccess: true}
}

func TestList(t *testing.T) {
	onEachStore(t, func(t *testing.T, store infra.Store, top string) {
		put(t, store, top, "in/a.txt", "in/b_.log", "in/_x", "in/.y", "in/_logs/c.txt", "in/sub/d.txt", "in/sub/_e.txt", "in-old/z.txt",
			"odd[1].txt", "open[.txt", "v1.0/f", "day/00/_SUCCESS", "day/00/part-0", "day/01/part-0", "done/_SUCCESS")
		for _, c := range []struct {
			query input.Query
			want  string
		}{
			{paths("in"), "in/a.txt=a.txt in/b_.log=b_.log in/sub/d.txt=sub/d.txt"},
			{paths("in/sub", "in/a.txt", "in/a.txt"), "in/sub/d.txt=d.txt in/a.txt=a.txt+ in/a.txt=a.txt++"},
			{paths("in/_x", "in/_logs"), "in/_x=_x in/_logs/c.txt=c.txt+"},
			{paths("v1.0", "day/01/part-0"), "v1.0/f=f day/01/part-0=part-0+"},
			{paths("done"), ""},
			{paths("in/*"), "in/a.txt=a.txt in/b_.log=b_.log in/sub/d.txt=d.txt"},
			{paths("in/{a,b}[._]?*"), "in/a.txt=a.txt in/b_.log=b_.log"},
			{paths("{in/sub,in-old}/*.txt"), "in-old/z.txt=z.txt in/sub/d.txt=d.txt"},
			{paths("{in/a.txt,in/none}"), "in/a.txt=a.txt"},
			{paths("in/**/*.txt"), "in/a.txt=a.txt in/sub/d.txt=d.txt"},
			{paths("**/sub"), "in/sub/d.txt=d.txt"},
			{paths("*/sub/d.txt"), "in/sub/d.txt=d.txt"},
			{paths("in/_l*/*"), "in/_logs/c.txt=c.txt"},
			{paths("odd[1].txt", `odd\[1\].txt`, "open[.txt"), "odd[1].txt=odd[1].txt odd[1].txt=odd[1].txt+ open[.txt=open[.txt++"},
			{excluding("in", "*.txt"), "in/b_.log=b_.log"},
			{excluding("in", "sub", "in/*.log"), "in/a.txt=a.txt"},
			{excluding("in/**", "in/sub", "b*"), "in/a.txt=a.txt"},
			{excluding("in/a.txt", "a.*"), ""},
			{input.Query{Paths: []string{"in"}, Exclude: []string{"sub"}}, "in/a.txt=a.txt in/b_.log=b_.log"},
			{successful("day/00"), "day/00/part-0=part-0"},
			{successful("day/*0/part-*"), "day/00/part-0=part-0"},
			{successful("day/01/part-0"), "day/01/part-0=part-0"},
			{successful("done"), ""},
		} {
			if got := listed(t.Context(), store, top, c.query); got != c.want {
				t.Errorf("%+v:\n got %s\nwant %s", c.query, got, c.want)
			}
		}
		for _, c := range []struct {
			query input.Query
			want  string
		}{
			{paths("in", "inn/sub"), "missing: input inn/sub does not exist; did you mean in/sub?"},
			{paths("in/A.txt"), "missing: input in/A.txt does not exist; did you mean in/a.txt?"},
			{paths("in/a.txt/below"), "missing: input in/a.txt/below does not exist"},
			{paths("in-old/*.TXT"), "missing: input in-old/*.TXT matches nothing: in-old holds z.txt"},
			{paths("dya/*"), "missing: input dya/* matches nothing: there is nothing in dya; did you mean day?"},
			{paths("in/[a"), "in/[a is not a well-formed glob"},
			{excluding("in", "{a"), "exclude {a is not a well-formed glob"},
			{input.Query{Paths: []string{"in"}}, "input in holds the folder sub"},
			{successful("day"), "missing: input day/01 has no _SUCCESS"},
			{successful("day/*"), "missing: input day/01 has no _SUCCESS"},
			{successful("day/*/part-*"), "missing: input day/01 has no _SUCCESS"},
			{successful("day/**"), "missing: input day/01 has no _SUCCESS"},
		} {
			if got := listed(t.Context(), store, top, c.query); !strings.HasPrefix(got, c.want) {
				t.Errorf("%+v:\n got %s\nwant %s", c.query, got, c.want)
			}
		}
	})
}

func TestGlobsAgreeWithMatchingEveryKey(t *testing.T) {
	name := rapid.SampledFrom([]string{"a", "ab", "a-b", "b", "B", "0", "é"})
	part := rapid.SampledFrom([]string{"*", "**", "a", "a*", "a-*", "?", "[0B]", "{a,b}", "{a/b,0}", "é*", "0*"})
	rapid.Check(t, func(t *rapid.T) {
		store := memory.NewStore()
		pattern := strings.Join(rapid.SliceOfN(part, 1, 3).Draw(t, "folders"), "/") + "/*.f"
		var want []string
		for _, names := range rapid.SliceOfN(rapid.SliceOfN(name, 1, 4), 1, 30).Draw(t, "keys") {
			key := strings.Join(names, "/") + ".f"
			put(t, store, "s3://b", key)
			if doublestar.MatchUnvalidated(pattern, key) {
				want = append(want, "s3://b/"+key)
			}
		}
		slices.Sort(want)
		got, err := input.Glob(context.Background(), store, "s3://b/"+pattern)
		if !slices.Equal(got, slices.Compact(want)) || (err == nil) != (len(want) > 0) {
			t.Fatalf("%s: got %v, %v; want %v", pattern, got, err, want)
		}
	})
}

// meter counts requests, and the objects that listings yield.
type meter struct {
	infra.Store
	requests, objects atomic.Int64
}

func (m *meter) Stat(ctx context.Context, path string) (infra.Object, error) {
	m.requests.Add(1)
	return m.Store.Stat(ctx, path)
}

func (m *meter) List(ctx context.Context, folder string, l infra.Listing) iter.Seq2[infra.Object, error] {
	m.requests.Add(1)
	return func(yield func(infra.Object, error) bool) {
		for object, err := range m.Store.List(ctx, folder, l) {
			if m.objects.Add(1); !yield(object, err) {
				return
			}
		}
	}
}

func TestOnlyWhatIsNeededIsListed(t *testing.T) {
	store := memory.NewStore()
	for i := range 1500 {
		put(t, store, "s3://b", fmt.Sprintf("logs/%02d/part-%04d", i%15, i), fmt.Sprintf("flat/%04d.gz", i))
	}
	for _, c := range []struct {
		path                     string
		files, requests, objects int
	}{
		{"logs/03", 100, 1, 100},
		{"flat/0007.gz", 1, 1, 0},
		{"logs/*/part-*", 1500, 16, 1515},
		{"logs/0[12]/part-*", 200, 3, 215},
		{"flat/02*", 100, 2, 700},
	} {
		m := &meter{Store: store}
		files, err := input.List(t.Context(), m, paths("s3://b/"+c.path))
		if err != nil || len(files) != c.files || m.requests.Load() > int64(c.requests) || m.objects.Load() > int64(c.objects) {
			t.Errorf("%+v: %d files, %d requests, %d objects, %v", c, len(files), m.requests.Load(), m.objects.Load(), err)
		}
	}
}

func TestFolderMarkersAreNotFiles(t *testing.T) {
	store := memory.NewStore()
	put(t, store, "s3://b", "in.d/sub/a")
	for _, marker := range []string{"in.d", "in.d/", "in.d/sub/", "in.d/sub_$folder$", "empty/"} {
		if _, err := store.Put(t.Context(), "s3://b/"+marker, nil, infra.Write{}); err != nil {
			t.Fatal(err)
		}
	}
	if got := listed(t.Context(), store, "s3://b", paths("in.d", "empty", "in.d/*")); got != "in.d/sub/a=sub/a in.d/sub/a=a++" {
		t.Errorf("got %s", got)
	}
}

// claim leaves what a job leaves once it has begun to commit to a folder.
func claim(t *testing.T, store infra.Store, folder string) {
	body, err := task.Encode(map[string]string{"holder": "job_1_0001", "begun": "job_1_0001"})
	if err == nil {
		_, err = store.Put(t.Context(), folder+"/"+commit.ClaimName, body, infra.Write{})
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestAfterACommitDiedOnlyAWholeOutputIsRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := memory.NewStore()
		put(t, store, "s3://b", "half/part-0", "whole/part-0", "whole/_SUCCESS")
		claim(t, store, "s3://b/half")
		claim(t, store, "s3://b/whole")
		time.Sleep(time.Hour)
		for path, want := range map[string]string{"half": "missing: input half is being committed", "whole": "whole/part-0=part-0"} {
			if got := listed(t.Context(), store, "s3://b", paths(path)); !strings.HasPrefix(got, want) {
				t.Errorf("got %s, want %s", got, want)
			}
		}
	})
}

func TestAFolderBeingCommittedIsNotRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := memory.NewStore()
		put(t, store, "s3://b", "in/out/part-0", "in/out/0.csv", "in/other")
		claim(t, store, "s3://b/in/out")
		claim(t, store, "s3://b/new/out")
		for _, path := range []string{"in/out", "in", "in/*", "in/out/part-*", "in/*/0*", "in/**/part-*", "new", "new/**"} {
			if got := listed(t.Context(), store, "s3://b", paths(path)); !strings.Contains(got, "/out is being committed") {
				t.Errorf("%s: got %s", path, got)
			}
		}
		if got := listed(t.Context(), store, "s3://b", excluding("in", "out")); got != "in/other=other" {
			t.Errorf("with the folder excluded, got %s", got)
		}
		time.AfterFunc(300*time.Millisecond, func() {
			put(t, store, "s3://b", "in/out/part-1")
			_ = store.Delete(t.Context(), infra.Object{Path: "s3://b/in/out/" + commit.ClaimName})
		})
		if got := listed(t.Context(), store, "s3://b", paths("in/out/part-*")); got != "in/out/part-0=part-0 in/out/part-1=part-1" {
			t.Errorf("after a short commit, got %s", got)
		}
	})
}

func TestBase(t *testing.T) {
	for pattern, want := range map[string]string{"/a/b": "/a/b", "/a/b*/c": "/a", "/*": "/", `/a\[1\]/{x,y}`: "/a[1]", "s3://b/*": "s3://b"} {
		if got := input.Base(pattern); got != want {
			t.Errorf("Base(%q) = %q, want %q", pattern, got, want)
		}
	}
}

func FuzzPatterns(f *testing.F) {
	for _, text := range []string{"a", `a\`, "{a/b,{c,d}}/*", "[", "**/{", "a,}"} {
		f.Add(text)
	}
	store := memory.NewStore()
	put(f, store, "s3://b", "a/b/c")
	f.Fuzz(func(t *testing.T, text string) {
		location := "s3://b/" + text
		if escaped := input.Escape(location); input.IsGlob(escaped) || input.Base(escaped) != location {
			t.Errorf("%q is escaped as %q", location, escaped)
		}
		if found, err := input.Glob(t.Context(), store, location); (err == nil) != (len(found) > 0) {
			t.Errorf("got %v, %v", found, err)
		}
	})
}
