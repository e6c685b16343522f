package codec

import (
	"io"
	"sync"
	"time"

	"github.com/dsnet/compress/bzip2"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/klauspost/pgzip"
)

// A job often has only one reducer, so gzip and zstd compress several blocks at once.
// These are constants so that a file's bytes do not depend on the machine that wrote it.
const (
	gzipBlock  = 256 << 10
	gzipBlocks = 4
	// A zstd block is four windows long, and several are held in memory.
	zstdWindow = 1 << 20
	zstdBlocks = 2
)

// NewWriter compresses into sink, as one stream. It may write to sink from another
// goroutine until it is closed, so even a writer that has failed must be. That leaves sink open.
func (c Codec) NewWriter(sink io.Writer) (io.WriteCloser, error) {
	switch c {
	case None:
		return plainWriter{sink}, nil
	case Gzip:
		w := gzipEncoders.take(sink, func() *pgzip.Writer { return pgzip.NewWriter(sink) })
		// This is how gzip says that there is no time.
		w.encoder.ModTime = time.Unix(0, 0)
		return w, w.encoder.SetConcurrency(gzipBlock, gzipBlocks)
	case Bzip2:
		return bzip2.NewWriter(sink, nil)
	case Deflate:
		return zlibEncoders.take(sink, func() *zlib.Writer { return zlib.NewWriter(sink) }), nil
	case Zstd:
		var err error
		w := zstdEncoders.take(sink, func() (encoder *zstd.Encoder) {
			encoder, err = zstd.NewWriter(sink, zstd.WithZeroFrames(true), zstd.WithWindowSize(zstdWindow),
				zstd.WithConcurrentBlocks(true), zstd.WithEncoderConcurrency(zstdBlocks))
			return encoder
		})
		return w, err
	}
	return nil, c.Check()
}

type plainWriter struct{ io.Writer }

func (plainWriter) Close() error { return nil }

type encoder interface {
	io.WriteCloser
	// Reset waits for the encoder's goroutines, which a Close that fails may not.
	Reset(sink io.Writer)
}

// encoders keeps encoders, whose tables take longer to make than a small part to write.
type encoders[E encoder] struct{ idle sync.Pool }

var (
	gzipEncoders encoders[*pgzip.Writer]
	zlibEncoders encoders[*zlib.Writer]
	zstdEncoders encoders[*zstd.Encoder]
)

func (p *encoders[E]) take(sink io.Writer, create func() E) *loan[E] {
	if idle, kept := p.idle.Get().(E); kept {
		idle.Reset(sink)
		return &loan[E]{idle, p}
	}
	return &loan[E]{create(), p}
}

// loan is an encoder that goes back when it is first closed.
type loan[E encoder] struct {
	encoder E
	lender  *encoders[E]
}

func (l *loan[E]) Write(p []byte) (int, error) {
	if l.lender == nil {
		return 0, io.ErrClosedPipe
	}
	return l.encoder.Write(p)
}

func (l *loan[E]) Close() error {
	if l.lender == nil {
		return nil
	}
	err := l.encoder.Close()
	l.encoder.Reset(nil)
	l.lender.idle.Put(l.encoder)
	l.lender = nil
	return err
}
