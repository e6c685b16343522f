package local_test

import (
	"errors"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/infra/local"
)

func TestDraftHasNoNameForAKillToLeave(t *testing.T) {
	dir, names := t.TempDir(), 0
	if fd, err := unix.Open(dir, unix.O_TMPFILE|unix.O_WRONLY, 0o600); errors.Is(err, errors.ErrUnsupported) {
		names = 1
	} else {
		must(t, err, unix.Close(fd))
	}
	draft, err := local.NewStore().Create(t.Context(), dir+"/file", infra.Write{})
	must(t, err)
	defer draft.Discard()
	if entries, err := os.ReadDir(dir); len(entries) != names || err != nil {
		t.Errorf("the folder holds %v, %v", entries, err)
	}
}
