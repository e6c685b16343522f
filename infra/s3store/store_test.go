package s3store_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/infra/infratest"
	"github.com/jobflow/jobflow/infra/s3store"
	"github.com/jobflow/jobflow/localstack/faultproxy"
	"github.com/jobflow/jobflow/localstack/standin"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// traitsOf recognises moto, which checks a condition and writes in two steps, by its web server.
func traitsOf(t *testing.T, server *standin.Server) infratest.StoreTraits {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL, nil)
	must(t, err)
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer response.Body.Close()
	return infratest.StoreTraits{Serial: strings.HasPrefix(response.Header.Get("Server"), "Werkzeug")}
}

func proxied(t *testing.T, faults faultproxy.Faults) (infra.Store, *faultproxy.Proxy, string) {
	server := standin.Start(t)
	proxy, via := server.Proxy(t, 1, faults)
	return s3store.New(via.Config()), proxy, "s3://" + server.Bucket(t)
}

// first gives the first n requests of an operation a fate.
func first(n int64, operation string, fate faultproxy.Fate) faultproxy.Hook {
	var seen atomic.Int64
	return func(_ context.Context, r faultproxy.Request) faultproxy.Fate {
		if r.Operation == operation && seen.Add(1) <= n {
			return fate
		}
		return faultproxy.Pass
	}
}

func TestConformance(t *testing.T) {
	t.Parallel()
	server := standin.Start(t)
	infratest.TestStore(t, s3store.New(server.Config()), "s3://"+server.Bucket(t), traitsOf(t, server))
}

func TestConformanceThroughFaults(t *testing.T) {
	t.Parallel()
	store, _, root := proxied(t, faultproxy.Faults{Error: 0.05, Throttle: 0.05, LoseReply: 0.05, CutBody: 0.05})
	infratest.TestStore(t, store, root, traitsOf(t, standin.Start(t)))
}

func TestOwnWriteIsRecognisedAfterALostReply(t *testing.T) {
	store, proxy, root := proxied(t, faultproxy.Faults{})
	write := func(body string, w infra.Write) (infra.Object, error) {
		proxy.SetHook(first(1, "PutObject", faultproxy.LoseReply))
		return store.Put(t.Context(), root+"/key", []byte(body), w)
	}
	created, err := write("one", infra.Write{IfAbsent: true})
	must(t, err)
	if _, err := write("one", infra.Write{IfAbsent: true}); !errors.Is(err, fs.ErrExist) {
		t.Errorf("another's equal object passed for the writer's own: %v", err)
	}
	_, err = write("two", infra.Write{IfVersion: created.Version})
	must(t, err)
}

func TestBrokenBodyIsResumed(t *testing.T) {
	store, proxy, root := proxied(t, faultproxy.Faults{})
	want := bytes.Repeat([]byte("0123456789abcdefg"), 10000)
	_, err := store.Put(t.Context(), root+"/key", want, infra.Write{})
	must(t, err)
	proxy.SetHook(first(5, "GetObject", faultproxy.CutBody))
	if got, _, err := infra.ReadAll(t.Context(), store, root+"/key"); !bytes.Equal(got, want) || proxy.Count("GetObject", "") != 6 {
		t.Errorf("read %d of %d bytes in %d requests: %v", len(got), len(want), proxy.Count("GetObject", ""), err)
	}

	var gets atomic.Int64
	proxy.SetHook(func(ctx context.Context, r faultproxy.Request) faultproxy.Fate {
		if r.Operation != "GetObject" {
			return faultproxy.Pass
		}
		if gets.Add(1) == 1 {
			return faultproxy.CutBody
		}
		_, _ = store.Put(ctx, root+"/key", bytes.ToUpper(want), infra.Write{})
		return faultproxy.Pass
	})
	body, _, err := store.Open(t.Context(), root+"/key", infra.Range{})
	must(t, err)
	defer body.Close()
	if _, err := io.ReadAll(body); !errors.Is(err, infra.ErrChanged) {
		t.Errorf("resuming on a replaced object: %v", err)
	}
}

func TestMissingBucketIsNoMissingObject(t *testing.T) {
	store, root := s3store.New(standin.Start(t).Config()), "s3://jobflow-no-such-bucket"
	_, stat := store.Stat(t.Context(), root+"/key")
	_, _, read := infra.ReadAll(t.Context(), store, root+"/key")
	_, list := infra.Gather(store.List(t.Context(), root, infra.Listing{}))
	_, put := store.Put(t.Context(), root+"/key", nil, infra.Write{IfVersion: "1"})
	for i, err := range []error{stat, read, list, put} {
		if err == nil || errors.Is(err, fs.ErrNotExist) || !strings.HasPrefix(err.Error(), "bucket jobflow-no-such-bucket does not exist") {
			t.Errorf("call %d: %v", i, err)
		}
	}
}

func TestWriterDoesNotWaitForTheUploadToBegin(t *testing.T) {
	store, proxy, root := proxied(t, faultproxy.Faults{})
	written := make(chan struct{})
	proxy.SetHook(func(ctx context.Context, _ faultproxy.Request) faultproxy.Fate {
		select {
		case <-written:
		case <-ctx.Done():
		}
		return faultproxy.Pass
	})
	draft, err := store.BeginUpload(t.Context(), root+"/out/part")
	must(t, err)
	_, err = draft.Write(make([]byte, 9<<20))
	must(t, err)
	close(written)
	draft.Discard()
	if left, err := infra.Gather(store.Uploads(t.Context(), root)); len(left) > 0 || err != nil || proxy.Count("AbortMultipartUpload", "") != 1 {
		t.Errorf("a discarded draft left %v, %v", left, err)
	}
}

func TestPiecesAreReusedWithoutMixingBytes(t *testing.T) {
	t.Parallel()
	store, proxy, root := proxied(t, faultproxy.Faults{})
	draft, err := store.Create(t.Context(), root+"/large", infra.Write{})
	must(t, err)
	for i := range 41 {
		_, err := draft.Write(bytes.Repeat([]byte{byte(i)}, 1<<20))
		must(t, err)
	}
	_, err = draft.Commit()
	must(t, err)
	got, _, err := infra.ReadAll(t.Context(), store, root+"/large")
	must(t, err)
	for i := range 41 {
		if bytes.Count(got[i<<20:(i+1)<<20], []byte{byte(i)}) != 1<<20 {
			t.Fatalf("MiB %d is wrong", i)
		}
	}
	if n := proxy.Count("UploadPart", ""); n != 6 {
		t.Errorf("%d pieces, want 6", n)
	}
}
