package memory_test

import (
	"errors"
	"io/fs"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jobflow/jobflow/infra/infratest"
	"github.com/jobflow/jobflow/infra/memory"
)

func TestStore(t *testing.T) {
	infratest.TestStore(t, memory.NewStore(), "s3://bucket/root", infratest.StoreTraits{})
}

func TestQueues(t *testing.T) { infratest.TestQueues(t, memory.NewQueues()) }

func TestWaitingReceiversAreServedInOrderAndAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, queues, start := t.Context(), memory.NewQueues(), time.Now()
		if err := queues.Create(ctx, "q"); err != nil {
			t.Fatal(err)
		}
		got, errs := make([]string, 4), make([]error, 4)
		for i := range got {
			go func() {
				messages, err := queues.Queue("q").Receive(ctx, 1, time.Hour, time.Hour)
				if errs[i] = err; len(messages) > 0 {
					got[i] = string(messages[0].Body)
				}
			}()
			synctest.Wait()
		}
		if err := queues.Queue("q").Send(ctx, []byte("0"), []byte("1"), []byte("2")); err != nil {
			t.Fatal(err)
		}
		synctest.Wait()
		if err := queues.Remove(ctx, "q"); err != nil {
			t.Fatal(err)
		}
		synctest.Wait()
		for i := range 3 {
			if got[i] != strconv.Itoa(i) {
				t.Errorf("receiver %d got %q, %v", i, got[i], errs[i])
			}
		}
		if !errors.Is(errs[3], fs.ErrNotExist) || time.Since(start) != 0 {
			t.Errorf("the last receiver got %v after %s", errs[3], time.Since(start))
		}
	})
}
