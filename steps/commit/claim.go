package commit

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
)

// claimLease is how long a claim holds without being renewed.
const claimLease = 30 * time.Second

// errContended reports that someone else got at the output, so the commit must start over.
var errContended = errors.New("another writer is changing it")

// claimBody is what the claim in an output says.
type claimBody struct {
	// Holder is the job that is committing. If it is empty, any job may take the claim.
	Holder string `json:"holder,omitempty"`
	// Begun is the job that may have changed the output, and has not finished.
	Begun string `json:"begun,omitempty"`
	// Names lists the files of other than standard names that Begun was writing or removing.
	Names []string `json:"names,omitempty"`
	// Nonce gives each write a new version.
	Nonce string `json:"nonce"`
}

// claim is a claimBody as it was read or written. Without a version, there is none.
type claim struct {
	claimBody
	object infra.Object
}

func readClaim(ctx context.Context, store infra.Store, folder string) (claim, error) {
	body, object, err := task.Read[claimBody](ctx, store, infra.Join(folder, ClaimName))
	if errors.Is(err, fs.ErrNotExist) {
		return claim{}, nil
	}
	if err != nil {
		return claim{}, err
	}
	return claim{body, object}, nil
}

func (c claim) live(store infra.Store) bool {
	return c.Holder != "" && store.Now().Sub(c.object.Modified) < claimLease
}

// replace writes body in the claim's place, if that is still as c has it.
func (c claim) replace(ctx context.Context, store infra.Store, folder string, body claimBody) (claim, error) {
	body.Nonce = rand.Text()
	if err := ctx.Err(); err != nil {
		return c, err
	}
	// A write that is cut short may still land, and a claim of unknown version cannot be released.
	object, err := task.Write(context.WithoutCancel(ctx), store, infra.Join(folder, ClaimName), body, over(c.object))
	if err != nil {
		return c, contention(err)
	}
	return claim{body, object}, nil
}

// over returns the condition for replacing exactly that object, or none if it is the zero value.
func over(old infra.Object) infra.Write {
	return infra.Write{IfAbsent: old.Version == "", IfVersion: old.Version}
}

// contention marks a failed condition, or an upload that someone aborted, as errContended.
func contention(err error) error {
	if isGone(err) || errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%w (%s)", errContended, err.Error())
	}
	return err
}

// awaitClaim waits until this commit may take the claim, and returns the one to replace.
func (c *commit) awaitClaim(ctx context.Context) (claim, error) {
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		found, err := readClaim(ctx, c.store, c.target.Path)
		free := !found.live(c.store)
		if err != nil || free && c.intent.Success == nil {
			return found, err
		}
		if free || found.Holder == c.target.Owner {
			// Of two coordinators of one job, only the current one can write to the journal.
			return found, c.record(c.intent)
		}
		if err := infra.Sleep(ctx, pause); err != nil {
			return claim{}, fmt.Errorf("waiting for %s to commit to %s: %w", found.Holder, c.target.Path, err)
		}
	}
}

// hold is a claim that this process has taken, and renews until it lets go.
type hold struct {
	store  infra.Store
	folder string
	// current is a box of one: whoever has taken the claim out of it may write the next.
	current chan claim
	stop    chan struct{}
}

func takeClaim(ctx context.Context, store infra.Store, target Target, previous claim) (*hold, error) {
	body := previous.claimBody
	body.Holder = target.Owner
	taken, err := previous.replace(ctx, store, target.Path, body)
	if err != nil {
		return nil, err
	}
	h := &hold{store: store, folder: target.Path, current: make(chan claim, 1), stop: make(chan struct{})}
	h.current <- taken
	go h.keepAlive(ctx)
	return h, nil
}

// keepAlive only spares a long commit from being taken over; safety does not rest on it.
func (h *hold) keepAlive(ctx context.Context) {
	for {
		select {
		case <-h.stop:
			return
		case <-time.After(claimLease / 3):
			if errors.Is(h.renew(ctx, nil), errContended) {
				return
			}
		}
	}
}

// renew proves that the claim has been held ever since it was taken, and may change it.
func (h *hold) renew(ctx context.Context, change func(*claimBody)) error {
	current, ok := <-h.current
	if !ok {
		return errContended
	}
	body := current.claimBody
	if change != nil {
		change(&body)
	}
	next, err := current.replace(ctx, h.store, h.folder, body)
	h.current <- next
	return err
}

// release lets go of the claim. Over a half-changed output it stays, free for the taking.
func (h *hold) release(ctx context.Context, halfChanged bool) (err error) {
	close(h.stop)
	current := <-h.current
	close(h.current)
	if halfChanged {
		body := current.claimBody
		body.Holder = ""
		_, err = current.replace(ctx, h.store, h.folder, body)
	} else {
		err = contention(h.store.Delete(ctx, current.object))
	}
	if errors.Is(err, errContended) {
		return nil
	}
	return err
}

// Settled reports whether a folder can be read: it is false while a commit is under way
// there, and after one that died half done, until that is resumed or the output replaced.
func Settled(ctx context.Context, store infra.Store, folder string) (bool, error) {
	if !infra.IsRemote(folder) {
		return true, nil
	}
	found, err := readClaim(ctx, store, folder)
	if err != nil || found.live(store) {
		return false, err
	}
	return found.leftWhole(ctx, store, folder)
}

// leftWhole reports whether the claim's commits left the output unchanged or complete.
func (c claim) leftWhole(ctx context.Context, store infra.Store, folder string) (bool, error) {
	if c.Begun == "" {
		return true, nil
	}
	_, err := store.Stat(ctx, infra.Join(folder, SuccessName))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}
