// Package codec reads and writes compressed files, which it knows by their suffix.
package codec

import (
	"bufio"
	"compress/bzip2"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
	"sync"

	bzip2writer "github.com/dsnet/compress/bzip2"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
)

// Codec is a compression format, named as in a flow file.
type Codec string

// The codecs. Snappy and LZ4 are known only so that they can be refused.
const (
	None    Codec = ""
	Gzip    Codec = "gzip"
	Bzip2   Codec = "bzip2"
	Deflate Codec = "deflate"
	Zstd    Codec = "zstd"
	snappy  Codec = "snappy"
	lz4     Codec = "lz4"
)

// Of returns the codec that a file's suffix names, in any letter case.
func Of(name string) Codec {
	if suffix := path.Ext(name); suffix != "" {
		for _, c := range [...]Codec{Gzip, Bzip2, Deflate, Zstd, snappy, lz4} {
			if strings.EqualFold(suffix, c.Suffix()) {
				return c
			}
		}
	}
	return None
}

// Suffix returns the end of the names of the codec's files.
func (c Codec) Suffix() string {
	switch c {
	case None:
		return ""
	case Gzip:
		return ".gz"
	case Bzip2:
		return ".bz2"
	case Zstd:
		return ".zst"
	}
	return "." + string(c)
}

// Check refuses a codec that cannot be read and written.
func (c Codec) Check() error {
	switch c {
	case None, Gzip, Bzip2, Deflate, Zstd:
		return nil
	}
	return fmt.Errorf("%s compression is not supported: use gzip, bzip2, deflate or zstd", c)
}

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
		return io.NopCloser(bzip2.NewReader(buffered)), nil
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

// NewWriter compresses into sink. Closing it ends the stream and leaves sink open.
func (c Codec) NewWriter(sink io.Writer) (io.WriteCloser, error) {
	switch c {
	case None:
		return plainWriter{sink}, nil
	case Gzip:
		return gzip.NewWriter(sink), nil
	case Bzip2:
		return bzip2writer.NewWriter(sink, nil)
	case Deflate:
		return zlib.NewWriter(sink), nil
	case Zstd:
		return zstd.NewWriter(sink, zstd.WithEncoderConcurrency(1), zstd.WithZeroFrames(true))
	}
	return nil, c.Check()
}

type plainWriter struct{ io.Writer }

func (plainWriter) Close() error { return nil }
