package staging

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"bytes"
	"compress/bzip2"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/jobflow/jobflow/steps"
)

// An archive may hold maxEntries, and unpack to maxExpansion times its size or to
// freeExpansion bytes, whichever is more.
const (
	maxEntries    = 1_000_000
	maxExpansion  = 200
	freeExpansion = 1 << 30
	maxLinkTarget = 4096
)

const (
	zipMagic   = "PK\x03\x04"
	gzipMagic  = "\x1f\x8b"
	bzip2Magic = "BZh"
	zstdMagic  = "\x28\xb5\x2f\xfd"
)

var (
	errTooManyEntries = fmt.Errorf("it holds more than the limit of %d entries", maxEntries)
	errTruncated      = errors.New("it is truncated")
	errNoArchive      = errors.New("it is not a zip, jar or tar archive (plain, gzip, bzip2 or zstd); to ship it as it is, list it under files")
)

// item is one entry of an archive.
type item struct {
	name     string
	mode     fs.FileMode
	size     int64
	modified time.Time
	// link is the target of a symbolic link, or else of a hard one.
	link string
	body io.Reader
}

// checkArchive reads an archive through, so that a bad one fails before any task starts.
func checkArchive(ctx context.Context, artifact *steps.Artifact, bytes *content) error {
	if artifact.Role != steps.RoleArchive || artifact.Folder {
		return nil
	}
	err := walkArchive(ctx, bytes, artifact.Size, func(it item) error {
		_, err := io.Copy(io.Discard, it.body)
		return err
	})
	if err != nil {
		return fmt.Errorf("%s cannot be unpacked: %w", artifact.Source, err)
	}
	return nil
}

// walkArchive visits the entries of an archive, whose format it tells from the first bytes.
func walkArchive(ctx context.Context, archive io.ReaderAt, size int64, visit func(item) error) (err error) {
	stream := bufio.NewReaderSize(io.NewSectionReader(archive, 0, size), 64<<10)
	if magic, _ := stream.Peek(4); string(magic) == zipMagic || string(magic) == "PK\x05\x06" {
		err = walkZip(archive, size, checked(ctx, size, visit))
	} else {
		err = walkTar(stream, checked(ctx, size, visit))
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return errTruncated
	}
	return err
}

// checked lets visit see only entries with clean names inside the archive, and sizes within the limits.
func checked(ctx context.Context, archiveSize int64, visit func(item) error) func(item) error {
	limit := max(freeExpansion, maxExpansion*archiveSize)
	entries, room := 0, limit
	return func(it item) error {
		entries++
		written := it.name
		it.name = path.Clean(strings.TrimLeft(written, "/"))
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case entries > maxEntries:
			return errTooManyEntries
		case it.size < 0 || it.size > room:
			return fmt.Errorf("it expands to more than its limit of %d MiB", limit>>20)
		case !filepath.IsLocal(it.name):
			return fmt.Errorf("its entry %q leads out of the archive's folder", written)
		}
		room -= it.size
		return visit(it)
	}
}

func walkZip(archive io.ReaderAt, size int64, visit func(item) error) error {
	reader, err := zip.NewReader(archive, size)
	if errors.Is(err, zip.ErrFormat) {
		// The index comes last.
		return errTruncated
	}
	if err != nil {
		return err
	}
	for _, file := range reader.File {
		if err := visitZipped(file, visit); err != nil {
			return err
		}
	}
	return nil
}

func visitZipped(file *zip.File, visit func(item) error) error {
	if file.Flags&1 != 0 {
		return errors.New("it is encrypted")
	}
	body, err := file.Open()
	if err != nil {
		return err
	}
	defer body.Close()
	// Some Windows tools separate names with backslashes.
	name := strings.ReplaceAll(file.Name, `\`, "/")
	it := item{name: name, mode: file.Mode(), size: int64(file.UncompressedSize64), modified: file.Modified, body: body}
	if strings.HasSuffix(name, "/") {
		it.mode = fs.ModeDir
	}
	if it.mode.Type() == fs.ModeSymlink {
		target, err := io.ReadAll(io.LimitReader(body, maxLinkTarget))
		if err != nil {
			return err
		}
		it.link = string(target)
	}
	return visit(it)
}

func walkTar(stream *bufio.Reader, visit func(item) error) error {
	plain, err := decompress(stream)
	if err != nil {
		return err
	}
	defer plain.Close()
	counted := &io.LimitedReader{R: plain, N: 1 << 62}
	archive := tar.NewReader(counted)
	for first := true; ; first = false {
		before := counted.N
		header, err := archive.Next()
		switch ended := errors.Is(err, io.EOF); {
		case ended && before-counted.N >= tarBlock:
			return checkEnd(plain)
		case first && (ended || errors.Is(err, tar.ErrHeader) || errors.Is(err, io.ErrUnexpectedEOF) && plainIsWhole(plain)):
			return errNoArchive
		case ended:
			// A whole archive ends with blocks of zeros.
			return errTruncated
		case err != nil:
			return err
		case header.Typeflag == tar.TypeXGlobalHeader:
			continue
		}
		it := item{header.Name, header.FileInfo().Mode(), header.Size, header.ModTime, header.Linkname, archive}
		if err := visit(it); err != nil {
			return err
		}
	}
}

// plainIsWhole tells a short file that is no archive from a compressed one that was cut.
func plainIsWhole(plain io.Reader) bool { return checkEnd(plain) == nil }

// checkEnd reads on to the compressed stream's checksum. Padding may follow that.
func checkEnd(plain io.Reader) error {
	if _, err := io.Copy(io.Discard, io.LimitReader(plain, freeExpansion)); !errors.Is(err, gzip.ErrHeader) {
		return err
	}
	return nil
}

func decompress(stream *bufio.Reader) (io.ReadCloser, error) {
	switch magic, _ := stream.Peek(4); {
	case bytes.HasPrefix(magic, []byte(gzipMagic)):
		return gzip.NewReader(stream)
	case bytes.HasPrefix(magic, []byte(bzip2Magic)):
		return io.NopCloser(bzip2.NewReader(stream)), nil
	case bytes.HasPrefix(magic, []byte(zstdMagic)):
		decoder, err := zstd.NewReader(stream, zstd.WithDecoderConcurrency(1))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	}
	return io.NopCloser(stream), nil
}
