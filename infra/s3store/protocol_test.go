package s3store_test

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/infra/s3store"
	"github.com/jobflow/jobflow/localstack/standin"
)

// script is a server that plays Amazon's part in cases that no stand-in does.
type script struct {
	infra.Store
	requests, connections atomic.Int64
}

func scripted(t *testing.T, reply func(n int64, w http.ResponseWriter, r *http.Request)) *script {
	s := &script{}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Server", "AmazonS3")
		w.Header().Set("ETag", `"tag"`)
		reply(s.requests.Add(1), w, r)
	}))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			s.connections.Add(1)
		}
	}
	server.Start()
	t.Cleanup(server.Close)
	s.Store = s3store.New(standin.Start(t).Via(server.URL).Config())
	return s
}

func refuse(w http.ResponseWriter, status int, code string) {
	w.WriteHeader(status)
	fmt.Fprintf(w, "<Error><Code>%s</Code><Message>line one\nline two</Message></Error>", code)
}

func TestConflictIsTriedAgain(t *testing.T) {
	s := scripted(t, func(n int64, w http.ResponseWriter, _ *http.Request) {
		if n == 1 {
			refuse(w, http.StatusConflict, "ConditionalRequestConflict")
		}
	})
	if _, err := s.Put(t.Context(), "s3://b/key", nil, infra.Write{IfAbsent: true}); err != nil || s.requests.Load() != 2 {
		t.Errorf("%v after %d requests", err, s.requests.Load())
	}
}

func TestErrorInsideACompletionIsTriedAgain(t *testing.T) {
	s := scripted(t, func(n int64, w http.ResponseWriter, _ *http.Request) {
		if n == 1 {
			refuse(w, http.StatusOK, "InternalError")
			return
		}
		fmt.Fprint(w, `<CompleteMultipartUploadResult><ETag>"whole"</ETag></CompleteMultipartUploadResult>`)
	})
	if object, err := s.CompleteUpload(t.Context(), infra.Upload{Path: "s3://b/key", ID: "1", Parts: []string{"a"}}, infra.Write{}); object.Version != "whole" {
		t.Errorf("got %+v, %v", object, err)
	}
}

func TestFailedKeysOfABatchAreNoticed(t *testing.T) {
	var second atomic.Value
	s := scripted(t, func(n int64, w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		code := "InternalError"
		if n > 1 {
			second.Store(string(body))
			code = "AccessDenied"
		}
		fmt.Fprintf(w, "<DeleteResult><Error><Key>stuck</Key><Code>%s</Code></Error></DeleteResult>", code)
	})
	err := s.Delete(t.Context(), infra.Object{Path: "s3://b/done"}, infra.Object{Path: "s3://b/stuck"})
	if !errors.Is(err, fs.ErrPermission) || !strings.Contains(err.Error(), "stuck") {
		t.Errorf("got %v", err)
	}
	if body, _ := second.Load().(string); !strings.Contains(body, "stuck") || strings.Contains(body, "done") {
		t.Errorf("the second request was %q", body)
	}
}

func TestBucketInAnotherRegionIsFoundOnce(t *testing.T) {
	s := scripted(t, func(_ int64, w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/west/") != strings.Contains(r.Header.Get("Authorization"), "/us-west-2/") {
			w.Header().Set("X-Amz-Bucket-Region", "us-west-2")
			refuse(w, http.StatusMovedPermanently, "PermanentRedirect")
		}
	})
	for _, path := range []string{"s3://west/a", "s3://home/a", "s3://west/b"} {
		_, err := s.Stat(t.Context(), path)
		must(t, err)
	}
	if s.requests.Load() != 4 {
		t.Errorf("%d requests, want 4", s.requests.Load())
	}
}

func TestUploadsArePaged(t *testing.T) {
	s := scripted(t, func(n int64, w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `<ListMultipartUploadsResult><EncodingType>url</EncodingType><IsTruncated>%t</IsTruncated>
			<NextKeyMarker>out/a+b</NextKeyMarker><NextUploadIdMarker>1</NextUploadIdMarker>
			<Upload><Key>out/a+b</Key><UploadId>%d</UploadId></Upload></ListMultipartUploadsResult>`,
			n < 5 && (r.FormValue("key-marker") != "out/a b" || r.FormValue("upload-id-marker") != "1"), n)
	})
	if uploads, err := infra.Gather(s.Uploads(t.Context(), "s3://b/out")); len(uploads) != 2 || uploads[1].Path != "s3://b/out/a b" {
		t.Errorf("got %+v, %v", uploads, err)
	}
}

func TestRefusalsNameTheFixInOneLine(t *testing.T) {
	for code, want := range map[string]string{
		"AccessDenied": "allow s3:GetObject", "InvalidAccessKeyId": "check AWS_ACCESS_KEY_ID",
		"ExpiredToken": "log in again", "InvalidObjectState": "restore it",
	} {
		s := scripted(t, func(_ int64, w http.ResponseWriter, _ *http.Request) { refuse(w, http.StatusForbidden, code) })
		_, err := s.Stat(t.Context(), "s3://b/key")
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "s3://b/key") || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s: %v", code, err)
		}
	}
}

func TestAnotherKindOfServerIsNoMissingObject(t *testing.T) {
	s := scripted(t, func(_ int64, w http.ResponseWriter, r *http.Request) { http.NotFound(w, r) })
	if _, err := s.Stat(t.Context(), "s3://b/key"); err == nil || !strings.Contains(err.Error(), "AWS_ENDPOINT_URL") || errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}

func TestClockFollowsTheServerOverOneConnection(t *testing.T) {
	s := scripted(t, func(_ int64, w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Date", time.Now().Add(-time.Hour).UTC().Format(http.TimeFormat))
		fmt.Fprint(w, "a body that is not read")
	})
	for range 20 {
		body, _, err := s.Open(t.Context(), "s3://b/key", infra.Range{})
		must(t, err)
		must(t, body.Close())
	}
	if behind := time.Since(s.Now()); behind.Round(time.Minute) != time.Hour || s.connections.Load() > 2 {
		t.Errorf("the clock is %s behind, after %d connections", behind, s.connections.Load())
	}
}

func TestEndpointThatIsDownIsNamed(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer server.Close()
	_, err := s3store.New(standin.Start(t).Via(server.URL).Config()).Stat(t.Context(), "s3://b/key")
	if err == nil || !strings.HasPrefix(err.Error(), "s3://b/key: cannot reach S3 at "+server.URL) {
		t.Errorf("got %v", err)
	}
}
