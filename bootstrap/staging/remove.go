package staging

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
)

// A refreshed copy has the version of the old one, so no condition can keep a delete off
// it. Instead the remover posts a notice and then looks at the copy's age, while a stager
// writes the copy and then looks for the notice. One of them sees the other.
const (
	noticeSuffix = ".removing"
	noticeLife   = 30 * time.Second
	noticePause  = 50 * time.Millisecond
)

// MinAge is the least age at which a stored copy may be removed.
const MinAge = 2 * refreshAge

// Remove deletes a stored copy unless it has been staged since a time, and reports whether it is gone.
func Remove(ctx context.Context, store infra.Store, location string, since time.Time) (gone bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, noticeLife/2)
	defer cancel()
	notice := location + noticeSuffix
	if _, err := task.Write(ctx, store, notice, location, infra.Write{Volatile: true}); err != nil {
		return false, err
	}
	stored, err := store.Stat(ctx, location)
	if gone = errors.Is(err, fs.ErrNotExist); gone {
		err = nil
	} else if gone = err == nil && stored.Modified.Before(since); gone {
		err = store.Delete(ctx, infra.Object{Path: location})
	}
	if err != nil {
		// The delete may still land, so the notice is left to expire.
		return false, err
	}
	return gone, store.Delete(ctx, infra.Object{Path: notice})
}

// refresh writes an old copy again, and once more if a Remove that was under way took it.
func (s *Stager) refresh(ctx context.Context, location string, bytes *content, class infra.Class) error {
	if err := s.upload(ctx, location, bytes, class); err != nil {
		return err
	}
	for {
		notice, err := s.store.Stat(ctx, location+noticeSuffix)
		if errors.Is(err, fs.ErrNotExist) || err == nil && s.store.Now().Sub(notice.Modified) > noticeLife {
			break
		} else if err != nil {
			return err
		} else if err := infra.Sleep(ctx, noticePause); err != nil {
			return err
		}
	}
	if _, err := s.store.Stat(ctx, location); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return s.upload(ctx, location, bytes, class)
}
