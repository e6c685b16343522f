package staging

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jobflow/jobflow/steps"
)

// errMisremembered means that a source's version did not change when its content did.
var errMisremembered = errors.New("the content is not what was remembered")

// reading finds a source's digest and, if write is set, sees to its copies. It reads the source only if it must.
type reading struct {
	stager   *Stager
	from     source
	known    *memo
	artifact *steps.Artifact
	folders  []string
	write    bool
	// bytes is nil until the source has been read.
	bytes *content
}

func (r *reading) run(ctx context.Context) error {
	defer func() {
		if r.bytes != nil {
			r.bytes.close()
		}
	}()
	if sum, ok := r.recall(); ok {
		if err := r.settle(ctx, sum); !errors.Is(err, errMisremembered) {
			return err
		}
	}
	if err := r.load(ctx); err != nil {
		return err
	}
	return r.settle(ctx, r.bytes.digest)
}

// recall returns the digest of this version of the source, if this run or an earlier one has found it.
func (r *reading) recall() (digest, bool) {
	switch r.from.version {
	case "":
		return digest{}, false
	case r.known.version:
		return r.known.digest, true
	}
	return r.stager.digests.find(keyOf(r.artifact), r.from.version)
}

func (r *reading) load(ctx context.Context) (err error) {
	if r.bytes != nil {
		return nil
	}
	if r.bytes, err = r.from.load(ctx); err != nil {
		return fmt.Errorf("read %s: %w", r.artifact.Source, err)
	}
	return nil
}

func (r *reading) settle(ctx context.Context, sum digest) (err error) {
	known := r.known
	if sum != known.digest {
		known.version, known.digest, known.freshUntil = "", sum, time.Time{}
	}
	sum.describe(r.artifact, r.folders)
	switch {
	case r.stager.isFresh(known):
	case r.write:
		err = r.keep(ctx, sum)
	case r.bytes != nil:
		err = checkArchive(ctx, r.artifact, r.bytes)
	}
	if err == nil {
		known.version = r.from.version
	}
	return err
}

func (r *reading) keep(ctx context.Context, sum digest) (err error) {
	r.known.freshUntil, err = r.stager.keep(ctx, r.artifact, func() (*content, error) {
		if err := r.load(ctx); err != nil || r.bytes.digest == sum {
			return r.bytes, err
		}
		return nil, errMisremembered
	})
	if err == nil && r.from.version != "" && !r.from.fleeting && sum.size >= largeSource {
		r.stager.digests.note(keyOf(r.artifact), r.from.version, sum)
	}
	return err
}
