package codec

import (
	"bufio"
	"errors"
	"io"
	"sync"

	"github.com/dsnet/compress/bzip2"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
)

// NewReader decompresses every stream in source, one after another. Closing it leaves source open.
func (c Codec) NewReader(source io.Reader) (io.ReadCloser, error) {
	if c == None {
		return io.NopCloser(source), nil
	}
	buffered := bufio.NewReaderSize(source, 64<<10)
	switch c {
	case Gzip:
		return gzip.NewReader(buffered)
	case Bzip2:
		return bzip2.NewReader(buffered, nil)
	case Deflate:
		first, err := zlib.NewReader(buffered)
		return &zlibStreams{first, buffered}, err
	case Zstd:
		return newZstdReader(buffered)
	}
	return nil, c.Check()
}

// zstdDecoders keeps decoders, whose buffers take longer to make than a small file to read.
var zstdDecoders sync.Pool

type zstdReader struct{ *zstd.Decoder }

func newZstdReader(source io.Reader) (*zstdReader, error) {
	if decoder, kept := zstdDecoders.Get().(*zstd.Decoder); kept {
		return &zstdReader{decoder}, decoder.Reset(source)
	}
	decoder, err := zstd.NewReader(source, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(false))
	return &zstdReader{decoder}, err
}

func (z *zstdReader) Close() error {
	if z.Decoder != nil && z.Reset(nil) == nil {
		zstdDecoders.Put(z.Decoder)
	}
	z.Decoder = nil
	return nil
}

// zlibStreams reads on past the end of a stream, where zlib alone would drop the rest of the file.
type zlibStreams struct {
	io.ReadCloser
	source *bufio.Reader
}

func (z *zlibStreams) Read(p []byte) (int, error) {
	n, err := z.ReadCloser.Read(p)
	if errors.Is(err, io.EOF) {
		if _, err = z.source.Peek(1); err == nil {
			err = z.ReadCloser.(zlib.Resetter).Reset(z.source, nil)
		}
	}
	return n, err
}
