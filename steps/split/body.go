package split

import (
	"context"
	"errors"
	"io"
	"io/fs"

	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
)

// overrun is how far past a split's end its last record is expected to reach.
const overrun = 16 << 10

// body reads one version of a file from offset towards end. It asks the store for
// little more than a split needs, and for the rest only if a record runs on.
type body struct {
	ctx         context.Context
	store       infra.Reader
	file        *task.File
	offset, end int64
	// reader is the open request, which ends at through.
	reader  io.ReadCloser
	through int64
	extra   int64
	// err is the store's error, which a decompressor might disguise.
	err error
}

func (b *body) open(through int64) error {
	b.close()
	b.through = min(through, b.end)
	wanted := infra.Range{Offset: b.offset, Length: b.through - b.offset, Version: b.file.Version}
	reader, _, err := b.store.Open(b.ctx, b.file.Path, wanted)
	if b.err = err; err == nil {
		b.reader = reader
	}
	return err
}

func (b *body) Read(p []byte) (int, error) {
	if b.offset == b.end {
		return 0, io.EOF
	}
	if b.err == nil && b.offset == b.through {
		b.extra = 8 * max(b.extra, overrun)
		b.err = b.open(b.offset + b.extra)
	}
	if b.err != nil {
		return 0, b.err
	}
	n, err := b.reader.Read(p[:min(int64(len(p)), b.through-b.offset)])
	if b.offset += int64(n); b.offset < b.through {
		if b.err = err; err == io.EOF {
			b.err = infra.ErrChanged
		}
	}
	return n, b.err
}

// verify catches a local file that was written to after it was opened. An object cannot be.
func (b *body) verify() error {
	if b.err == nil && b.file.Version != "" && !infra.IsRemote(b.file.Path) {
		var now infra.Object
		if now, b.err = b.store.Stat(b.ctx, b.file.Path); b.err == nil && now.Version != b.file.Version {
			b.err = infra.ErrChanged
		}
	}
	return b.err
}

func (b *body) changed() bool {
	return errors.Is(b.err, infra.ErrChanged) || errors.Is(b.err, fs.ErrNotExist)
}

func (b *body) close() {
	if b.reader != nil {
		_ = b.reader.Close()
		b.reader = nil
	}
}
