package commit_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/infra/local"
	"github.com/jobflow/jobflow/infra/memory"
	"github.com/jobflow/jobflow/steps"
	"github.com/jobflow/jobflow/steps/commit"
)

// files holds bodies by name.
type files map[string]string

// large returns a body too large to travel in a result.
func large(word string) string { return strings.Repeat(word, 20000/len(word)) }

var (
	oldFiles = files{"part-00000": "old 0", "part-00001": large("old 1"), "part-00002": "", "model/old.bin": "old model"}
	newFiles = files{"part-00000": large("new 0"), "part-00001": "new 1", "model/new.bin": "new model"}
	// nextFiles shares keys and bytes with oldFiles, so that conditions alone would let late requests through.
	nextFiles = files{"part-00001": large("old 1"), "part-00002": ""}
)

func must(tb testing.TB, errs ...error) {
	tb.Helper()
	if err := errors.Join(errs...); err != nil {
		tb.Fatal(err)
	}
}

func wantRefusal(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("got error %v, want one that says %q", err, words)
	}
}

// world is a store with a place for an output and one for scratch data.
type world struct {
	*testing.T
	store           infra.Store
	output, scratch string
}

func newStore() infra.Store {
	return infra.Route(local.NewStore(), func() (infra.Store, error) { return memory.NewStore(), nil })
}

func remoteWorld(t *testing.T) world { return world{t, newStore(), "s3://b/out", "s3://b/scratch"} }
func localWorld(t *testing.T) world  { return world{t, newStore(), t.TempDir() + "/out", t.TempDir()} }

func everywhere(t *testing.T, test func(world)) {
	t.Run("remote", func(t *testing.T) { test(remoteWorld(t)) })
	t.Run("local", func(t *testing.T) { test(localWorld(t)) })
	t.Run("local under a remote root", func(t *testing.T) { test(world{t, newStore(), t.TempDir() + "/out", "s3://b/scratch"}) })
}

func (w world) attempt() *steps.Attempt {
	return &steps.Attempt{Job: &steps.Job{Output: w.output, Scratch: w.scratch}, Token: rand.Text()}
}

func (w world) write(content files) []task.Part {
	w.Helper()
	attempt := w.attempt()
	var parts []task.Part
	for _, name := range slices.Sorted(maps.Keys(content)) {
		writer, err := commit.NewPart(w.Context(), w.store, attempt, name)
		must(w, err)
		for chunk := range slices.Chunk([]byte(content[name]), 7000) {
			_, err = writer.Write(chunk)
			must(w, err)
		}
		part, err := writer.Finish()
		writer.Discard()
		if errors.Is(err, fs.ErrNotExist) {
			// A racing commit aborted the upload, so the task is tried again.
			part, err = w.write(files{name: content[name]})[0], nil
		}
		must(w, err)
		parts = append(parts, part)
	}
	return parts
}

func (w world) put(content files) {
	w.Helper()
	for name, body := range content {
		_, err := w.store.Put(w.Context(), infra.Join(w.output, name), []byte(body), infra.Write{Volatile: true})
		must(w, err)
	}
}

// read returns the output's parts, and whether it has _SUCCESS.
func (w world) read() (files, bool) {
	w.Helper()
	parts, err := commit.PartsOf(w.Context(), w.store, w.output)
	must(w, err)
	content := files{}
	for _, part := range parts {
		data, _, err := infra.ReadAll(w.Context(), w.store, part.Object.Path)
		must(w, err)
		content[part.Name] = string(data)
	}
	_, err = w.store.Stat(w.Context(), infra.Join(w.output, commit.SuccessName))
	return content, err == nil
}

// wantWholeOrUnmarked checks that _SUCCESS stands only over one of these outputs.
func (w world) wantWholeOrUnmarked(when string, outputs ...files) {
	w.Helper()
	got, success := w.read()
	whole := slices.ContainsFunc(outputs, func(want files) bool { return maps.Equal(got, want) })
	settled, err := commit.Settled(w.Context(), w.store, w.output)
	must(w, err)
	if !whole && (success || settled && len(got) > 0) {
		w.Fatalf("%s: %.12q passes for complete (_SUCCESS: %t)", when, got, success)
	}
}

// wantCommitted checks for exactly that output, with no trace of the commit.
func (w world) wantCommitted(when string, want files) {
	w.Helper()
	got, success := w.read()
	marker, _, _ := infra.ReadAll(w.Context(), w.store, infra.Join(w.output, commit.SuccessName))
	if !success || len(marker) > 0 || !maps.Equal(got, want) {
		w.Fatalf("%s: the output is %.12q (_SUCCESS: %t, %q), want %.12q", when, got, success, marker, want)
	}
	var left []string
	if infra.IsRemote(w.output) {
		for upload, err := range w.store.Uploads(w.Context(), w.output) {
			left = append(left, fmt.Sprint("upload to ", upload.Path, err))
		}
		if _, err := w.store.Stat(w.Context(), infra.Join(w.output, commit.ClaimName)); err == nil {
			left = append(left, "the claim")
		}
	} else {
		left, _ = filepath.Glob(filepath.Dir(w.output) + "/.*")
	}
	if left != nil {
		w.Fatalf("%s: left behind %q", when, left)
	}
}

// job stands for a run: its parts, and a journal that only its newest coordinator can write.
type job struct {
	world
	target  commit.Target
	content files
	parts   []task.Part

	mu     sync.Mutex
	epoch  int
	intent json.RawMessage
}

func (w world) job(ifExists flow.IfExists, content files) *job {
	w.Helper()
	return &job{world: w, target: commit.Target{Path: w.output, IfExists: ifExists, Owner: rand.Text()}, content: content, parts: w.write(content)}
}

// gate sees each call that a coordinator makes, and makes it or not.
type gate func(call func() error) error

func open(call func() error) error { return call() }

// run commits as a new coordinator.
func (j *job) run(g gate) error {
	j.mu.Lock()
	j.epoch++
	epoch, begun, parts := j.epoch, j.intent, j.parts
	j.mu.Unlock()
	return commit.Run(j.Context(), gated{j.store, g}, j.target, parts, begun, func(intent json.RawMessage) error {
		return g(func() error {
			j.mu.Lock()
			defer j.mu.Unlock()
			if epoch != j.epoch {
				return errors.New("fenced")
			}
			j.intent = intent
			return nil
		})
	})
}

// finish commits, and makes missing parts again as a coordinator would.
func (j *job) finish() error {
	for range 100 {
		err := j.run(open)
		missing, ok := errors.AsType[*commit.MissingError](err)
		if !ok {
			return err
		}
		j.parts = slices.DeleteFunc(slices.Clone(j.parts), func(p task.Part) bool { return slices.Contains(missing.Names, p.Name) })
		for _, name := range missing.Names {
			j.parts = append(j.parts, j.write(files{name: j.content[name]})...)
		}
	}
	return errors.New("parts keep going missing")
}

// gated passes every call that a commit makes through a gate.
type gated struct {
	infra.Store
	gate gate
}

func through[T any](g gate, call func() (T, error)) (result T, err error) {
	err = g(func() (err error) { result, err = call(); return err })
	return result, err
}

func listThrough[T infra.Object | infra.Upload](g gate, listing iter.Seq2[T, error]) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		all, err := through(g, func() ([]T, error) { return infra.Gather(listing) })
		if err != nil {
			yield(*new(T), err)
			return
		}
		for _, item := range all {
			if !yield(item, nil) {
				return
			}
		}
	}
}

func (s gated) Open(ctx context.Context, path string, r infra.Range) (body io.ReadCloser, o infra.Object, err error) {
	err = s.gate(func() (err error) { body, o, err = s.Store.Open(ctx, path, r); return err })
	return body, o, err
}

func (s gated) Stat(ctx context.Context, path string) (infra.Object, error) {
	return through(s.gate, func() (infra.Object, error) { return s.Store.Stat(ctx, path) })
}

func (s gated) List(ctx context.Context, folder string, l infra.Listing) iter.Seq2[infra.Object, error] {
	return listThrough(s.gate, s.Store.List(ctx, folder, l))
}

func (s gated) Uploads(ctx context.Context, folder string) iter.Seq2[infra.Upload, error] {
	return listThrough(s.gate, s.Store.Uploads(ctx, folder))
}

// Put, like the other writes, ignores ctx: a request under way cannot be called back.
func (s gated) Put(ctx context.Context, path string, body []byte, w infra.Write) (infra.Object, error) {
	return through(s.gate, func() (infra.Object, error) { return s.Store.Put(context.WithoutCancel(ctx), path, body, w) })
}

func (s gated) Delete(ctx context.Context, objects ...infra.Object) error {
	return s.gate(func() error { return s.Store.Delete(context.WithoutCancel(ctx), objects...) })
}

func (s gated) CompleteUpload(ctx context.Context, u infra.Upload, w infra.Write) (infra.Object, error) {
	return through(s.gate, func() (infra.Object, error) { return s.Store.CompleteUpload(context.WithoutCancel(ctx), u, w) })
}

func (s gated) AbortUpload(ctx context.Context, u infra.Upload) error {
	return s.gate(func() error { return s.Store.AbortUpload(context.WithoutCancel(ctx), u) })
}

func (s gated) BeginUpload(ctx context.Context, path string) (infra.PendingDraft, error) {
	draft, err := through(s.gate, func() (infra.PendingDraft, error) { return s.Store.BeginUpload(ctx, path) })
	return gatedDraft{draft, s.gate}, err
}

type gatedDraft struct {
	infra.PendingDraft
	gate gate
}

func (d gatedDraft) Hold() (infra.Upload, error) { return through(d.gate, d.PendingDraft.Hold) }
