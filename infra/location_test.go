package infra_test

import (
	"strings"
	"syscall"
	"testing"

	"github.com/jobflow/jobflow/infra"
)

func TestLocate(t *testing.T) {
	for _, c := range []struct{ dir, written, want, refusal string }{
		{"/flow", "in/../books/", "/flow/books", ""},
		{"/flow", "file:///data/in", "/data/in", ""},
		{"/flow", "file://localhost/data", "/data", ""},
		{"/flow", "S3A://b/logs//x/", "s3://b/logs//x", ""},
		{"s3://b/flow", "in", "s3://b/flow/in", ""},
		{"/flow", "12:30.log", "/flow/12:30.log", ""},
		{"/flow", "./~/out", "/flow/~/out", ""},
		{"/flow", "~/out", "", "only a shell expands ~;"},
		{"/flow", "$HOME/out", "", "only a shell expands $HOME;"},
		{"/flow", "s3:///key", "", "no bucket"},
		{"/flow", "hdfs:/in", "", "HDFS"},
		{"/flow", "gs://b/in", "", "not gs://"},
	} {
		got, err := infra.Locate(c.dir, c.written)
		if got != c.want || (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("Locate(%q, %q) = %q, %v", c.dir, c.written, got, err)
		}
	}
}

func TestWithinRespectsFolderBoundaries(t *testing.T) {
	if !infra.Within("s3://b/in/x", "s3://b/in") || !infra.Within("/in", "/") || infra.Within("s3://b/in-old/x", "s3://b/in") {
		t.Error("a folder holds exactly the paths below it")
	}
}

func TestDiskErrorNamesTheCause(t *testing.T) {
	for errno, want := range map[syscall.Errno]string{syscall.ENOSPC: "disk is full", syscall.EACCES: "read-only", syscall.EROFS: "read-only"} {
		if got := infra.DiskError("/out/part", errno).Error(); !strings.Contains(got, want) || !strings.Contains(got, "/out/part") {
			t.Errorf("%v is explained as %q", errno, got)
		}
	}
}
