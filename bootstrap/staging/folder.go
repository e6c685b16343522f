package staging

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/jobflow/jobflow/infra"
)

const (
	// fixedTime stamps every file of a staged folder. It is in 2000, because zip tools refuse 1970.
	fixedTime = 946684800
	// readAheadLimit is the size up to which a folder's files are read concurrently.
	readAheadLimit = 256 << 10
	readAheadFiles = 32
	tarBlock       = 512
)

// member is a file, link or sub-folder of a folder that is being staged.
type member struct {
	name     string
	mode     fs.FileMode
	size     int64
	link     string
	version  string
	fleeting bool
	open     func(context.Context) (io.ReadCloser, error)
}

func (m member) copyTo(ctx context.Context, to io.Writer) error {
	body, err := m.open(ctx)
	if err != nil {
		return err
	}
	defer body.Close()
	size, err := io.Copy(to, body)
	if err == nil && size != m.size {
		return infra.ErrChanged
	}
	return err
}

func (m member) load(ctx context.Context) (*content, error) {
	return spool(m.size, func(to io.Writer) error { return m.copyTo(ctx, to) })
}

func folderSource(members []member) source {
	versions, size := sha256.New(), int64(0)
	for _, m := range members {
		_, _ = fmt.Fprintf(versions, "%d %d %s%s", len(m.name), len(m.version), m.name, m.version)
		size += m.size + 2*tarBlock
	}
	folder := source{form: form{folder: true}, load: func(ctx context.Context) (*content, error) {
		return spool(size, func(to io.Writer) error { return writeTar(ctx, to, members) })
	}}
	folder.fleeting = slices.ContainsFunc(members, func(m member) bool { return m.fleeting })
	if !slices.ContainsFunc(members, func(m member) bool { return m.version == "" }) {
		folder.version = string(versions.Sum(nil))
	}
	return folder
}

// writeTar writes bytes that depend only on names, contents, links and run bits.
func writeTar(ctx context.Context, to io.Writer, members []member) error {
	archive := tar.NewWriter(to)
	for batch := range slices.Chunk(members, readAheadFiles) {
		small, err := readAhead(ctx, batch)
		if err != nil {
			return err
		}
		for i, m := range batch {
			if err = archive.WriteHeader(m.header()); err == nil && m.size > readAheadLimit {
				err = m.copyTo(ctx, archive)
			} else if err == nil {
				_, err = small[i].WriteTo(archive)
			}
			if err != nil {
				return fmt.Errorf("%s: %w", m.name, err)
			}
		}
	}
	return archive.Close()
}

func readAhead(ctx context.Context, batch []member) ([]bytes.Buffer, error) {
	small := make([]bytes.Buffer, len(batch))
	var group errgroup.Group
	for i, m := range batch {
		if m.size == 0 || m.size > readAheadLimit {
			continue
		}
		group.Go(func() error {
			if err := m.copyTo(ctx, &small[i]); err != nil {
				return fmt.Errorf("%s: %w", m.name, err)
			}
			return ctx.Err()
		})
	}
	return small, group.Wait()
}

func (m member) header() *tar.Header {
	header := &tar.Header{Typeflag: tar.TypeReg, Name: m.name, Mode: int64(m.mode.Perm()), Size: m.size, ModTime: time.Unix(fixedTime, 0)}
	switch m.mode.Type() {
	case fs.ModeDir:
		header.Typeflag, header.Name = tar.TypeDir, m.name+"/"
	case fs.ModeSymlink:
		header.Typeflag, header.Linkname = tar.TypeSymlink, m.link
	}
	return header
}
