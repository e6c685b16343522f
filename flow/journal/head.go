package journal

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
)

// DefaultLease is how long a coordinator may be silent before another may replace it.
const DefaultLease = 15 * time.Second

// Head is a run's head as it is stored.
type Head struct {
	history.Head
	// Abandoned says that the run has not ended and no coordinator is in charge of it.
	Abandoned bool `json:"abandoned,omitempty"`
	// Written is when the head was last stored, by the store's clock.
	Written time.Time `json:"-"`
	// version is empty while the head has not been stored.
	version string
}

// ReadHead returns a run's head. An unknown run is an fs.ErrNotExist.
func ReadHead(ctx context.Context, store infra.Store, root layout.Root, run string) (Head, error) {
	stored, object, err := task.Read[history.Head](ctx, store, root.Head(run))
	head := Head{Head: stored, version: object.Version}
	if errors.Is(err, fs.ErrNotExist) {
		// The journal is written first, and its coordinator may have stopped there.
		var loaded *history.Run
		var j *Journal
		if loaded, j, err = Load(ctx, store, root, run); err != nil {
			return Head{}, err
		}
		head.Head, head.Lease = loaded.Head(), DefaultLease
		object, err = store.Stat(ctx, j.path(j.length))
	}
	if err != nil {
		return Head{}, err
	}
	head.Written = object.Modified
	// S3 stamps objects to the second.
	expired := head.Lease == 0 || store.Now().Sub(object.Modified) > head.Lease+time.Second
	head.Abandoned = !head.State.Ended() && (expired || processGone(head.Head))
	return head, nil
}

// processGone spares a resume on the same machine the wait for a lease. Were it
// wrong, the fence would still hold.
func processGone(head history.Head) bool {
	here, err := os.Hostname()
	return err == nil && head.Host == here && head.PID > 0 && errors.Is(syscall.Kill(head.PID, 0), syscall.ESRCH) && head.PIDSpace == PIDSpace()
}

// PIDSpace names the boot and the namespace in which this process's id means something.
// It is empty off Linux.
func PIDSpace() string {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, _ := os.Readlink("/proc/self/ns/pid")
	return strings.TrimSpace(string(boot)) + namespace
}

// Write stores the head, if nobody else has since it was read. Otherwise it is ErrFenced.
func (h *Head) Write(ctx context.Context, store infra.Store, root layout.Root) error {
	h.Nonce = layout.Token()
	object, err := task.Write(ctx, store, root.Head(h.ID), h.Head, infra.Write{IfAbsent: h.version == "", IfVersion: h.version})
	if errors.Is(err, fs.ErrExist) || errors.Is(err, infra.ErrChanged) {
		return ErrFenced
	} else if err != nil {
		return fmt.Errorf("write the run's head: %w", err)
	}
	h.version = object.Version
	return nil
}
