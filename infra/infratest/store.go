// Package infratest holds the tests that every store and every set of queues must pass.
package infratest

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/jobflow/jobflow/infra"
)

// StoreTraits says how a store under test differs from the others.
type StoreTraits struct {
	// Serial is for a server on which two conditional writes at one instant can both
	// win. Its racing writers then take turns.
	Serial bool
}

// TestStore checks a store inside an empty folder of it.
func TestStore(t *testing.T, store infra.Store, root string, traits StoreTraits) {
	t.Helper()
	type test struct {
		name string
		run  func(folder)
	}
	tests := []test{
		{"RoundTrip", testRoundTrip}, {"Missing", testMissing}, {"Ranges", testRanges}, {"Versions", testVersions},
		{"Names", testNames}, {"Conditions", testConditions}, {"CreateRace", testCreateRace}, {"SwapRace", testSwapRace},
		{"Drafts", testDrafts}, {"LargeDraft", testLargeDraft}, {"Delete", testDelete}, {"Listing", testListing},
		{"LongListing", testLongListing}, {"Clock", testClock}, {"Cancellation", testCancellation},
	}
	if infra.IsRemote(root) {
		tests = append(tests, test{"Upload", testUpload}, test{"UploadConditions", testUploadConditions},
			test{"Abort", testAbort}, test{"CopyUpload", testCopyUpload})
	} else {
		tests = append(tests, test{"NoUploads", testNoUploads})
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			test.run(folder{t, t.Context(), store, infra.Join(root, test.name), traits})
		})
	}
}

// folder is one test's place in the store.
type folder struct {
	*testing.T
	ctx    context.Context
	store  infra.Store
	path   string
	traits StoreTraits
}

func (f folder) at(name string) string { return f.path + "/" + name }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, what string, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("%s: got error %v, want %v", what, err, want)
	}
}

func (f folder) put(name, body string) infra.Object {
	f.Helper()
	object, err := f.store.Put(f.ctx, f.at(name), []byte(body), infra.Write{})
	must(f.T, err)
	return object
}

func (f folder) read(name string, r infra.Range) (string, infra.Object, error) {
	body, object, err := f.store.Open(f.ctx, f.at(name), r)
	if err != nil {
		return "", object, err
	}
	defer body.Close()
	data, err := io.ReadAll(body)
	return string(data), object, err
}

func (f folder) wantBody(name, want string) {
	f.Helper()
	if got, _, err := f.read(name, infra.Range{}); err != nil || got != want {
		f.Errorf("%s holds %.40q (%d bytes, error %v), want %.40q (%d bytes)", name, got, len(got), err, want, len(want))
	}
}

// wantList compares a listing with names that end in a slash for folders.
func (f folder) wantList(sub string, l infra.Listing, want ...string) {
	f.Helper()
	objects, err := infra.Gather(f.store.List(f.ctx, infra.Join(f.path, sub), l))
	must(f.T, err)
	var got []string
	for _, object := range objects {
		name := strings.TrimPrefix(object.Path, f.path+"/")
		if object.Folder {
			name += "/"
		}
		got = append(got, name)
	}
	if !slices.Equal(got, want) {
		f.Errorf("listing of %q with %+v: got %d names %.20q, want %d names %.20q", sub, l, len(got), got[:min(len(got), 20)], len(want), want[:min(len(want), 20)])
	}
}

// race runs do for each of n contestants at once.
func (f folder) race(n int, do func(i int) error) {
	f.Helper()
	var group errgroup.Group
	if f.traits.Serial {
		group.SetLimit(1)
	}
	for i := range n {
		group.Go(func() error { return do(i) })
	}
	must(f.T, group.Wait())
}

func noise(size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return string(data)
}
