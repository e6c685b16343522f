package cluster

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"golang.org/x/time/rate"

	"github.com/jobflow/jobflow/infra"
)

const (
	// defaultPace and burst keep each kind of call inside EMR's allowance: 10 at once, then one every 2 s.
	defaultPace = 2 * time.Second
	burst       = 5
	// maxThrottles and maxSilences bound the tries of one call.
	maxThrottles = 40
	maxSilences  = 4
	// looks is how often a listing is read, over 15 paces, before what it lacks is taken not to exist.
	looks = 5
)

// caller paces one kind of call, which EMR limits for the whole account.
type caller struct {
	pace    time.Duration
	limiter *rate.Limiter
}

func newCaller(pace time.Duration) *caller {
	return &caller{pace, rate.NewLimiter(rate.Every(pace), burst)}
}

// once makes a call that must not take effect twice: only throttling repeats it.
func (c *caller) once(ctx context.Context, call func() error) error {
	for try := 1; ; try++ {
		if err := c.limiter.Wait(ctx); err != nil {
			return err
		}
		if err := call(); !errors.Is(err, ErrThrottled) || try == maxThrottles {
			return err
		}
		longest := c.pace << min(try-1, 4)
		if err := infra.Sleep(ctx, longest/2+rand.N(longest/2+1)); err != nil {
			return err
		}
	}
}

// repeat makes a call that does no harm twice.
func (c *caller) repeat(ctx context.Context, call func() error) error {
	for try := 1; ; try++ {
		if err := c.once(ctx, call); !errors.Is(err, ErrNoReply) || try == maxSilences {
			return err
		}
		if err := infra.Sleep(ctx, c.pace); err != nil {
			return err
		}
	}
}

// creation makes one cluster or step. EMR takes no idempotency token, so after a call
// whose outcome is unknown the thing is looked for by its unique name.
type creation struct {
	caller *caller
	create func(context.Context) (string, error)
	// find returns "" if there is none.
	find func(context.Context) (string, error)
}

// run returns the new thing's id. doubt says that an earlier coordinator may have made it.
// The error is an ErrNoReply for as long as the thing may exist.
func (c creation) run(ctx context.Context, doubt bool) (id string, err error) {
	for range maxSilences {
		if doubt {
			if id, err = c.look(ctx); err != nil {
				return "", fmt.Errorf("%w, and the search for its effect failed: %w", ErrNoReply, err)
			} else if id != "" {
				return id, nil
			}
		}
		err = c.caller.once(ctx, func() (err error) {
			// A call that is cut short would leave something running that nobody knows of.
			id, err = c.create(context.WithoutCancel(ctx))
			return err
		})
		if doubt = errors.Is(err, ErrNoReply); !doubt {
			break
		}
	}
	return id, err
}

// look allows for listings that lag behind the call.
func (c creation) look(ctx context.Context) (string, error) {
	for try := range looks {
		if id, err := c.find(ctx); id != "" || err != nil || try == looks-1 {
			return id, err
		}
		if err := infra.Sleep(ctx, c.caller.pace<<try); err != nil {
			return "", err
		}
	}
	return "", nil
}
