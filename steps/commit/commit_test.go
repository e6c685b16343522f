package commit_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/infra/s3store"
	"github.com/jobflow/jobflow/localstack/faultproxy"
	"github.com/jobflow/jobflow/localstack/standin"
	"github.com/jobflow/jobflow/steps/commit"
)

func TestIfExists(t *testing.T) {
	hadoop := files{"_SUCCESS": "", "._SUCCESS.crc": "c", "part-r-00007.gz": "old", ".part-r-00007.gz.crc": "c"}
	for _, c := range []struct {
		name     string
		there    files
		ifExists flow.IfExists
		skip     bool
		refusal  string
	}{
		{"nothing", nil, flow.IfExistsSkip, false, ""},
		{"only looked at", files{".DS_Store": "x"}, "", false, ""},
		{"fail", hadoop, "", false, "set if_exists to overwrite or skip"},
		{"skip", hadoop, flow.IfExistsSkip, true, ""},
		{"skip unfinished", files{"part-00000": "x"}, flow.IfExistsSkip, false, "but no _SUCCESS"},
		{"overwrite", hadoop, flow.IfExistsOverwrite, false, ""},
		{"overwrite notes", files{"_SUCCESS": "", "notes.txt": "mine"}, flow.IfExistsOverwrite, false, `"notes.txt", which no job wrote`},
		{"overwrite other outputs", files{"part-day/part-00000": "x"}, flow.IfExistsOverwrite, false, `"part-day/`},
	} {
		t.Run(c.name, func(t *testing.T) {
			everywhere(t, func(w world) {
				w.put(c.there)
				before, _ := w.read()
				j := w.job(c.ifExists, newFiles)
				skip, checkErr := commit.Check(w.Context(), w.store, j.target)
				runErr := j.run(open)
				if c.refusal != "" {
					wantRefusal(w.T, checkErr, c.refusal)
					wantRefusal(w.T, runErr, c.refusal)
				} else if must(w, checkErr, runErr); !c.skip {
					w.wantCommitted("afterwards", newFiles)
					before = newFiles
				}
				if after, _ := w.read(); skip != c.skip || !maps.Equal(before, after) {
					w.Errorf("skip: %t; the output became %.12q", skip, after)
				}
			})
		})
	}
}

func TestOverwriteKeepsToWhatJobsWrote(t *testing.T) {
	everywhere(t, func(w world) {
		neighbour := w
		neighbour.output += "-old"
		waiting := neighbour.job("", oldFiles)
		neighbour.put(files{".DS_Store": ""})
		must(w, w.job("", oldFiles).run(open), w.job(flow.IfExistsOverwrite, newFiles).run(open))
		w.wantCommitted("replaced", newFiles)
		if got, _ := neighbour.read(); len(got) != 1 {
			w.Errorf("the neighbour holds %.12q", got)
		}
		must(w, waiting.run(open))

		w.put(files{"model/notes.txt": "mine"})
		wantRefusal(w.T, w.job(flow.IfExistsOverwrite, nextFiles).run(open), "model/notes.txt")
	})
}

func TestCheckOfALargeForeignFolder(t *testing.T) {
	w := remoteWorld(t)
	w.put(files{"_SUCCESS": ""})
	for i := range 2500 {
		w.put(files{fmt.Sprint("2027/", i): ""})
	}
	if skip, err := commit.Check(t.Context(), w.store, commit.Target{Path: w.output, IfExists: flow.IfExistsSkip}); !skip {
		t.Errorf("not skipped: %v", err)
	}
	_, err := commit.Check(t.Context(), w.store, commit.Target{Path: w.output, IfExists: flow.IfExistsOverwrite})
	wantRefusal(t, err, `"2027/0"`)
}

func TestOutputThatIsAFile(t *testing.T) {
	everywhere(t, func(w world) {
		w.put(files{"": "mine"})
		_, err := commit.Check(w.Context(), w.store, commit.Target{Path: w.output, IfExists: flow.IfExistsOverwrite})
		wantRefusal(w.T, err, "is a file")
	})
}

func TestMissingPartTouchesNothing(t *testing.T) {
	everywhere(t, func(w world) {
		must(w, w.job("", oldFiles).run(open))
		j := w.job(flow.IfExistsOverwrite, newFiles)
		must(w, commit.Drop(w.Context(), w.store, j.parts), w.store.DeleteFolder(w.Context(), w.scratch))
		missing, ok := errors.AsType[*commit.MissingError](j.run(open))
		if !ok || !slices.Equal(missing.Names, []string{"part-00000"}) || j.intent != nil {
			w.Fatalf("got %v, with intent %s", missing, j.intent)
		}
		w.wantCommitted("after the loss", oldFiles)
		must(w, j.finish())
		w.wantCommitted("after the redo", newFiles)
	})
}

func TestBadNamesAreRefused(t *testing.T) {
	w := localWorld(t)
	for _, names := range [][]string{{"../escape"}, {"/etc/x"}, {""}, {"_SUCCESS"}, {"a//b"}, {"\xff"}, {"twice", "twice"}} {
		j := w.job("", nil)
		for _, name := range names {
			j.parts = append(j.parts, task.Part{Name: name})
		}
		wantRefusal(t, j.run(open), fmt.Sprintf("%q", names[0]))
	}
}

func TestScratchOutputIsPublishedAnywhere(t *testing.T) {
	for _, content := range []files{newFiles, {}} {
		everywhere(t, func(w world) {
			for _, root := range []string{"s3://b/root", w.TempDir()} {
				inner := world{w.T, w.store, root + "/out", root + "/scratch"}
				j := inner.job("", content)
				j.target.Scratch = true
				must(w, j.run(open), j.run(open))
				if objects, err := infra.Gather(w.store.List(w.Context(), inner.output, infra.Listing{})); len(objects) == 0 || j.intent != nil {
					w.Errorf("the scratch output holds %v, %v; intent %s", objects, err, j.intent)
				}
				publish := w.job(flow.IfExistsOverwrite, nil)
				var err error
				publish.parts, err = commit.PartsOf(w.Context(), w.store, inner.output)
				must(w, err, publish.run(open), w.store.DeleteFolder(w.Context(), root))
				w.wantCommitted("from "+root, content)
			}
		})
	}
}

func TestInlineDataIsBounded(t *testing.T) {
	w, content := remoteWorld(t), files{}
	for i := range 40 {
		content[fmt.Sprint("part-", i)] = strings.Repeat("x", 16<<10)
	}
	j, inline := w.job("", content), 0
	for _, part := range j.parts {
		inline += len(part.Data)
	}
	if inline < 128<<10 || inline >= 256<<10 {
		t.Errorf("%d bytes travel inline", inline)
	}
	must(t, j.run(open))
	w.wantCommitted("afterwards", content)
}

func TestCollect(t *testing.T) {
	everywhere(t, func(w world) {
		dir, users := w.TempDir(), w.TempDir()+"/input"
		want := files{"tool": large("#!"), "sub/small": "s", "linked": large("user")}
		must(w, os.Mkdir(dir+"/sub", 0o700), os.WriteFile(dir+"/tool", []byte(want["tool"]), 0o700), os.WriteFile(dir+"/sub/small", []byte("s"), 0o600),
			os.WriteFile(dir+"/_SUCCESS", nil, 0o600), os.WriteFile(users, []byte(want["linked"]), 0o600), os.Symlink(users, dir+"/linked"))
		j := w.job("", nil)
		var err error
		j.parts, err = commit.Collect(w.Context(), w.store, w.attempt(), dir)
		must(w, err, os.RemoveAll(dir), os.WriteFile(users, []byte("edited later"), 0o600), j.run(open))
		w.wantCommitted("afterwards", want)
		if info, err := os.Stat(w.output + "/tool"); !infra.IsRemote(w.output) && (err != nil || info.Mode()&0o100 == 0) {
			w.Errorf("the tool is no longer executable: %v", err)
		}
	})
}

func TestManyPartsFitInOneResult(t *testing.T) {
	w, content := remoteWorld(t), files{}
	for i := range 3000 {
		content[fmt.Sprintf("%0200d", i)] = "x"
	}
	j := w.job("", content)
	var err error
	j.parts, err = commit.Bundle(t.Context(), w.store, w.attempt(), j.parts)
	must(t, err)
	if data, _ := task.Encode(j.parts); len(data) > 1000 {
		t.Errorf("the parts take %d bytes", len(data))
	}
	must(t, j.run(open))
	w.wantCommitted("afterwards", content)
	_, err = commit.Check(t.Context(), w.store, commit.Target{Path: w.output, IfExists: flow.IfExistsOverwrite})
	must(t, err)
}

func TestLocalFoldersAndLinks(t *testing.T) {
	w := localWorld(t)
	behind := t.TempDir() + "/real"
	must(t, os.Mkdir(behind, 0o750), os.Symlink(behind, w.output), w.job("", oldFiles).run(open), w.job(flow.IfExistsOverwrite, newFiles).run(open))
	w.wantCommitted("through a link to an empty folder", newFiles)
	link, err := os.Readlink(w.output)
	info, statErr := os.Stat(behind)
	if must(t, err, statErr); link != behind || info.Mode().Perm() != 0o750 {
		t.Errorf("the link leads to %s, of mode %s", link, info.Mode())
	}

	w.output = t.TempDir() + "/not/yet/there"
	must(t, w.job("", newFiles).run(open))
	w.wantCommitted("in new folders", newFiles)
}

func TestLeftoversOfAKilledLocalCommitAreRemoved(t *testing.T) {
	w := localWorld(t)
	kept := t.TempDir()
	// The copy is what a process killed at that moment leaves: the files, and no lock.
	_ = commit.Run(t.Context(), w.store, commit.Target{Path: w.output}, w.write(oldFiles), nil, func(json.RawMessage) error {
		must(t, os.CopyFS(kept, os.DirFS(filepath.Dir(w.output))))
		return errors.New("killed")
	})
	must(t, os.CopyFS(filepath.Dir(w.output), os.DirFS(kept)))
	if left, _ := filepath.Glob(filepath.Dir(w.output) + "/.*/*/part-*"); len(left) == 0 {
		t.Fatal("the killed commit left nothing to remove")
	}
	must(t, w.job("", newFiles).run(open))
	w.wantCommitted("afterwards", newFiles)
}

func TestCommitsOnAFaultyServer(t *testing.T) {
	t.Parallel()
	server := standin.Start(t)
	_, via := server.Proxy(t, 1, faultproxy.Faults{Error: 0.04, Throttle: 0.04, LoseReply: 0.08, CutBody: 0.04})
	root := "s3://" + server.Bucket(t)
	w := world{t, s3store.New(via.Config()), root + "/out", root + "/scratch"}
	for i, content := range []files{oldFiles, newFiles, nextFiles, oldFiles, newFiles} {
		j := w.job(flow.IfExistsOverwrite, content)
		_ = j.run((&stop{n: int64(10 + 4*i)}).gate)
		must(t, j.run(open))
		w.wantCommitted(fmt.Sprint("commit ", i), content)
	}
}

func BenchmarkTinyLocalCommit(b *testing.B) {
	store, dir, n := newStore(), b.TempDir(), 0
	for b.Loop() {
		n++
		target := commit.Target{Path: fmt.Sprint(dir, "/", n), Scratch: true}
		must(b, commit.Run(b.Context(), store, target, []task.Part{{Name: "part-00000", Data: []byte("x")}}, nil, nil))
	}
}
