package infratest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/jobflow/jobflow/infra"
)

func testRoundTrip(f folder) {
	for i, w := range []infra.Write{{}, {Volatile: true}, {Deferred: true}, {Class: infra.OneZone}} {
		for _, body := range []string{"", "hello"} {
			name := fmt.Sprintf("%d/%d/file", i, len(body))
			put, err := f.store.Put(f.ctx, f.at(name), []byte(body), w)
			must(f.T, err)
			stat, err := f.store.Stat(f.ctx, f.at(name))
			must(f.T, err)
			got, opened, err := f.read(name, infra.Range{Version: put.Version})
			must(f.T, err)
			listed, err := infra.Gather(f.store.List(f.ctx, f.at(strings.TrimSuffix(name, "/file")), infra.Listing{}))
			must(f.T, err)
			if got != body || len(listed) != 1 || put.Version == "" {
				f.Fatalf("put %q as %+v, read %q, listed %+v", body, put, got, listed)
			}
			for _, o := range []infra.Object{put, stat, opened, listed[0]} {
				if o.Path != f.at(name) || o.Size != int64(len(body)) || o.Version != put.Version || o.Modified.IsZero() || o.Folder {
					f.Errorf("put %+v, but it is described as %+v", put, o)
				}
			}
		}
	}
}

func testMissing(f folder) {
	f.put("file", "x")
	for _, name := range []string{"absent", "absent/deeper", "file/below"} {
		_, err := f.store.Stat(f.ctx, f.at(name))
		wantError(f.T, "stat "+name, err, fs.ErrNotExist)
		_, _, err = f.read(name, infra.Range{})
		wantError(f.T, "open "+name, err, fs.ErrNotExist)
		must(f.T, f.store.Delete(f.ctx, infra.Object{Path: f.at(name)}))
		must(f.T, f.store.Delete(f.ctx, infra.Object{Path: f.at(name), Version: "0123"}))
		must(f.T, f.store.DeleteFolder(f.ctx, f.at(name)))
		f.wantList(name, infra.Listing{})
	}
	must(f.T, f.store.DeleteFolder(f.ctx, f.at("file")))
	f.wantList("file", infra.Listing{})
	f.wantBody("file", "x")
}

func testRanges(f folder) {
	for name, body := range map[string]string{"digits": "0123456789", "empty": ""} {
		f.put(name, body)
		for _, r := range []infra.Range{
			{}, {Length: 1}, {Offset: 3}, {Offset: 3, Length: 4}, {Offset: 9, Length: 5}, {Offset: 10}, {Offset: 11, Length: 2},
			{Offset: 1, Length: math.MaxInt64},
		} {
			want := body[min(int(r.Offset), len(body)):]
			if r.Length > 0 {
				want = want[:min(r.Length, int64(len(want)))]
			}
			if got, object, err := f.read(name, r); err != nil || got != want || object.Size != int64(len(body)) {
				f.Errorf("%s %+v: got %q of %d bytes, error %v; want %q of %d", name, r, got, object.Size, err, want, len(body))
			}
		}
	}
}

func testVersions(f folder) {
	seen := map[string]bool{}
	first := f.put("file", "body 0")
	for i := 1; i < 10; i++ {
		seen[f.put("file", fmt.Sprint("body ", i)).Version] = true
	}
	if len(seen) != 9 || seen[first.Version] {
		f.Errorf("ten bodies of one size did not get ten versions: %s, %v", first.Version, seen)
	}
	for _, offset := range []int64{0, 2, 100} {
		_, _, err := f.read("file", infra.Range{Offset: offset, Version: first.Version})
		wantError(f.T, "reading an old version", err, infra.ErrChanged)
	}
}

func testNames(f folder) {
	names := []string{".hidden", "a b", "a%20b", "a&b<c>", "a+b", "k=v/x", "q?#x", "é世界"}
	var objects []infra.Object
	for _, name := range names {
		objects = append(objects, infra.Object{Path: f.put(name, name).Path})
	}
	for _, name := range names {
		f.wantBody(name, name)
	}
	f.wantList("", infra.Listing{}, names...)
	must(f.T, f.store.Delete(f.ctx, objects...))
	f.wantList("", infra.Listing{})
}

func testConditions(f folder) {
	write := func(name, body string, w infra.Write) error {
		_, err := f.store.Put(f.ctx, f.at(name), []byte(body), w)
		return err
	}
	first := f.put("file", "one")
	wantError(f.T, "create over an object", write("file", "two", infra.Write{IfAbsent: true}), fs.ErrExist)
	wantError(f.T, "create over an equal object", write("file", "one", infra.Write{IfAbsent: true}), fs.ErrExist)
	must(f.T, write("file", "two", infra.Write{IfVersion: first.Version}))
	wantError(f.T, "swap an old version", write("file", "three", infra.Write{IfVersion: first.Version}), infra.ErrChanged)
	wantError(f.T, "swap a missing object", write("absent", "x", infra.Write{IfVersion: first.Version}), infra.ErrChanged)
	f.wantBody("file", "two")
	f.wantList("", infra.Listing{}, "file")
}

func testCreateRace(f folder) {
	for round := range 4 {
		name := strconv.Itoa(round)
		winners := make([]bool, 8)
		f.race(len(winners), func(i int) error {
			_, err := f.store.Put(f.ctx, f.at(name), []byte(strconv.Itoa(i)), infra.Write{IfAbsent: true})
			if winners[i] = err == nil; errors.Is(err, fs.ErrExist) {
				return nil
			}
			return err
		})
		winner := slices.Index(winners, true)
		if winner < 0 || slices.Contains(winners[winner+1:], true) {
			f.Fatalf("winners: %v", winners)
		}
		f.wantBody(name, strconv.Itoa(winner))
	}
}

func testSwapRace(f folder) {
	for round := range 4 {
		start := f.put("file", fmt.Sprint("round ", round))
		var wins, winner atomic.Int64
		f.race(8, func(i int) error {
			_, err := f.store.Put(f.ctx, start.Path, []byte(strconv.Itoa(i)), infra.Write{IfVersion: start.Version})
			if err == nil {
				wins.Add(1)
				winner.Store(int64(i))
			} else if !errors.Is(err, infra.ErrChanged) {
				return err
			}
			return nil
		})
		if wins.Load() != 1 {
			f.Fatalf("%d writers swapped one version", wins.Load())
		}
		f.wantBody("file", fmt.Sprint(winner.Load()))
	}
}

func (f folder) draft(name, body string, w infra.Write) infra.Draft {
	f.Helper()
	draft, err := f.store.Create(f.ctx, f.at(name), w)
	must(f.T, err)
	f.Cleanup(draft.Discard)
	for chunk := range slices.Chunk([]byte(body), 1<<20+17) {
		_, err := draft.Write(chunk)
		must(f.T, err)
	}
	return draft
}

func testDrafts(f folder) {
	kept, dropped := f.draft("kept", "first", infra.Write{IfAbsent: true}), f.draft("dropped", "x", infra.Write{})
	late := f.draft("kept", "second", infra.Write{IfAbsent: true})
	f.wantList("", infra.Listing{})
	dropped.Discard()
	_, err := kept.Commit()
	must(f.T, err)
	kept.Discard()
	_, err = late.Commit()
	wantError(f.T, "the second draft", err, fs.ErrExist)
	f.wantList("", infra.Listing{}, "kept")
	f.wantBody("kept", "first")
}

func testLargeDraft(f folder) {
	body := noise(17 << 20)
	object, err := f.draft("large", body, infra.Write{IfAbsent: true}).Commit()
	must(f.T, err)
	if got, _, err := f.read("large", infra.Range{Version: object.Version}); err != nil || got != body || object.Size != int64(len(body)) {
		f.Errorf("read %d bytes of %+v, error %v; equal: %t", len(got), object, err, got == body)
	}
}

func testDelete(f folder) {
	old := f.put("file", "old")
	current := f.put("file", "new")
	wantError(f.T, "delete an old version", f.store.Delete(f.ctx, old), infra.ErrChanged)
	f.wantBody("file", "new")
	for _, name := range []string{"out/a", "out/deep/b", "out-old/a", "outer"} {
		f.put(name, "x")
	}
	must(f.T, f.store.Delete(f.ctx, current, infra.Object{Path: f.at("absent")}))
	must(f.T, f.store.Delete(f.ctx))
	must(f.T, f.store.DeleteFolder(f.ctx, f.at("out")))
	f.wantList("", infra.Listing{}, "out-old/a", "outer")
}

func testListing(f folder) {
	all := []string{"in-old/x", "in.txt", "in/a", "in/b-c", "in/b/1", "in/b/2", "in/b0", "in0"}
	for _, name := range all {
		f.put(name, "x")
	}
	f.wantList("", infra.Listing{}, all...)
	f.wantList("", infra.Listing{NamesOnly: true}, all...)
	f.wantList("in", infra.Listing{}, "in/a", "in/b-c", "in/b/1", "in/b/2", "in/b0")
	f.wantList("in", infra.Listing{Shallow: true}, "in/a", "in/b/", "in/b-c", "in/b0")
	f.wantList("in", infra.Listing{Shallow: true, After: f.at("in/b")}, "in/b-c", "in/b0")
	f.wantList("in", infra.Listing{After: f.at("in/b/1")}, "in/b/2", "in/b0")
	f.wantList("in", infra.Listing{After: f.at("z")})
	for object, err := range f.store.List(f.ctx, f.path, infra.Listing{}) {
		if err != nil || object.Path != f.at(all[0]) {
			f.Errorf("first object: %+v, %v", object, err)
		}
		break
	}
}

func testLongListing(f folder) {
	names := make([]string, 1003)
	var group errgroup.Group
	group.SetLimit(16)
	for i := range names {
		names[i] = fmt.Sprintf("part-%05d", i)
		group.Go(func() error {
			_, err := f.store.Put(f.ctx, f.at(names[i]), nil, infra.Write{Volatile: true})
			return err
		})
	}
	must(f.T, group.Wait())
	f.put("sub/x", "")
	f.wantList("", infra.Listing{}, append(names, "sub/x")...)
	f.wantList("", infra.Listing{Shallow: true}, append(names, "sub/")...)
	must(f.T, f.store.DeleteFolder(f.ctx, f.path))
	f.wantList("", infra.Listing{})
}

func testClock(f folder) {
	before := f.store.Now()
	object, err := f.store.Stat(f.ctx, f.put("file", "x").Path)
	must(f.T, err)
	// S3 keeps whole seconds, both in its stamps and in telling the time.
	if after := f.store.Now(); object.Modified.Before(before.Add(-2*time.Second)) || object.Modified.After(after.Add(2*time.Second)) {
		f.Errorf("written between %s and %s, but stamped %s", before, after, object.Modified)
	}
}

func testCancellation(f folder) {
	ctx, cancel := context.WithCancel(f.ctx)
	defer cancel()
	draft, err := f.store.Create(ctx, f.at("draft"), infra.Write{})
	must(f.T, err)
	_, err = io.WriteString(draft, "x")
	must(f.T, err)
	cancel()
	_, err = draft.Commit()
	wantError(f.T, "commit", err, context.Canceled)
	_, err = f.store.Put(ctx, f.at("file"), nil, infra.Write{})
	wantError(f.T, "put", err, context.Canceled)
	_, err = infra.Gather(f.store.List(ctx, f.path, infra.Listing{}))
	wantError(f.T, "list", err, context.Canceled)
	f.wantList("", infra.Listing{})
}
