package infratest

import (
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"slices"

	"github.com/jobflow/jobflow/infra"
)

// hold returns an upload as another process would get it.
func (f folder) hold(name, body string) infra.Upload {
	f.Helper()
	draft, err := f.store.BeginUpload(f.ctx, f.at(name))
	must(f.T, err)
	defer draft.Discard()
	_, err = io.WriteString(draft, body)
	must(f.T, err)
	held, err := draft.Hold()
	must(f.T, err)
	data, err := json.Marshal(held)
	must(f.T, err)
	var upload infra.Upload
	must(f.T, json.Unmarshal(data, &upload))
	return upload
}

func (f folder) isPending(sub string, upload infra.Upload) bool {
	f.Helper()
	all, err := infra.Gather(f.store.Uploads(f.ctx, infra.Join(f.path, sub)))
	must(f.T, err)
	return slices.ContainsFunc(all, func(u infra.Upload) bool { return u.ID == upload.ID && u.Path == upload.Path && !u.Started.IsZero() })
}

func testUpload(f folder) {
	neighbour := f.hold("out-old/part", "x")
	for name, body := range map[string]string{"out/empty": "", "out/a b+c": "hello"} {
		upload := f.hold(name, body)
		_, err := f.store.Stat(f.ctx, upload.Path)
		wantError(f.T, "stat of a pending upload", err, fs.ErrNotExist)
		if !f.isPending("out", upload) || f.isPending("out", neighbour) || upload.Size != int64(len(body)) {
			f.Errorf("%+v is not the one pending upload in its folder", upload)
		}
		for range 2 {
			object, err := f.store.CompleteUpload(f.ctx, upload, infra.Write{IfAbsent: true})
			must(f.T, err)
			stat, err := f.store.Stat(f.ctx, upload.Path)
			must(f.T, err)
			if stat.Version != object.Version || stat.Token != upload.Token || stat.Token == "" {
				f.Errorf("%+v became %+v, which is described as %+v", upload, object, stat)
			}
		}
		must(f.T, f.store.AbortUpload(f.ctx, upload))
		f.wantBody(name, body)
		if f.isPending("out", upload) {
			f.Errorf("%s is still pending", name)
		}
	}
}

func testUploadConditions(f folder) {
	stale, current := f.put("part", "stale"), f.put("part", "current")
	upload := f.hold("part", "new")
	_, err := f.store.CompleteUpload(f.ctx, upload, infra.Write{IfAbsent: true})
	wantError(f.T, "complete over an object", err, fs.ErrExist)
	_, err = f.store.CompleteUpload(f.ctx, upload, infra.Write{IfVersion: stale.Version})
	wantError(f.T, "complete over another version", err, infra.ErrChanged)
	_, err = f.store.CompleteUpload(f.ctx, f.hold("absent", "x"), infra.Write{IfVersion: stale.Version})
	wantError(f.T, "complete over a missing object", err, infra.ErrChanged)
	f.wantBody("part", "current")
	for range 2 {
		_, err = f.store.CompleteUpload(f.ctx, upload, infra.Write{IfVersion: current.Version})
		must(f.T, err)
	}
	f.wantBody("part", "new")
}

func testAbort(f folder) {
	winner, loser := f.hold("part", "same"), f.hold("part", "same")
	for range 2 {
		must(f.T, f.store.AbortUpload(f.ctx, loser))
	}
	_, err := f.store.CompleteUpload(f.ctx, winner, infra.Write{})
	must(f.T, err)
	_, err = f.store.CompleteUpload(f.ctx, loser, infra.Write{})
	wantError(f.T, "complete an aborted upload", err, fs.ErrNotExist)
	if f.isPending("", loser) {
		f.Error("an aborted upload is still pending")
	}
}

func testCopyUpload(f folder) {
	for name, body := range map[string]string{"a b+c%é": "copied", "empty": ""} {
		upload, err := f.store.CopyUpload(f.ctx, f.at("to/"+name), f.put(name, body))
		must(f.T, err)
		_, err = f.store.CompleteUpload(f.ctx, upload, infra.Write{IfAbsent: true})
		must(f.T, err)
		f.wantBody("to/"+name, body)
	}
	old := f.put("source", "old")
	f.put("source", "new")
	_, err := f.store.CopyUpload(f.ctx, f.at("to/stale"), old)
	wantError(f.T, "copy an old version", err, infra.ErrChanged)
	_, err = f.store.CopyUpload(f.ctx, f.at("to/absent"), infra.Object{Path: f.at("absent"), Size: 1, Version: old.Version})
	wantError(f.T, "copy a missing object", err, fs.ErrNotExist)
}

func testNoUploads(f folder) {
	_, err := f.store.BeginUpload(f.ctx, f.at("part"))
	wantError(f.T, "begin", err, errors.ErrUnsupported)
	_, err = infra.Gather(f.store.Uploads(f.ctx, f.path))
	wantError(f.T, "list", err, errors.ErrUnsupported)
}
