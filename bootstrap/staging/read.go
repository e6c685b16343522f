package staging

import (
	"archive/zip"
	"bufio"
	"cmp"
	"context"
	"io"
	"slices"
	"strings"

	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps"
)

const (
	// maxNesting is how many archives deep Read goes.
	maxNesting = 4
	// tarMagicAt is where a tar's first header names the format.
	tarMagicAt = 257
)

// packedStarts begin a zip, one that can be run as a script, and the streams that may hold a tar.
var packedStarts = []string{zipMagic, "#!", gzipMagic, bzip2Magic, zstdMagic}

// Read visits all that a task could run of an artifact: the entries of an archive or folder, or else its
// bytes, and the entries of any zip or tar among those. It need not have been stored yet.
func Read(ctx context.Context, store infra.Store, artifact steps.Artifact, visit func(io.Reader) error) error {
	bytes, err := load(ctx, store, artifact)
	if err != nil {
		return err
	}
	defer bytes.close()
	d := &descent{visit: visit}
	// One limit for all inner levels keeps a small archive of archives from expanding without end.
	d.checkedEntry = checked(ctx, bytes.digest.size, d.entry)
	if artifact.Unpacked() {
		err = walkArchive(ctx, bytes, bytes.digest.size, d.entry)
	} else {
		err = d.file(bytes)
	}
	return cmp.Or(context.Cause(ctx), err)
}

// descent reads through archives within archives.
type descent struct {
	visit        func(io.Reader) error
	checkedEntry func(item) error
	depth        int
}

// file visits some bytes, and those of their entries that can be read. Most files have none.
func (d *descent) file(bytes *content) error {
	size := bytes.digest.size
	if zipped, err := zip.NewReader(bytes, size); err != nil {
		_ = walkTar(bufio.NewReader(io.NewSectionReader(bytes, 0, size)), d.checkedEntry)
	} else {
		for _, file := range zipped.File {
			_ = visitZipped(file, d.checkedEntry)
		}
	}
	return d.visit(io.NewSectionReader(bytes, 0, size))
}

func (d *descent) entry(it item) error {
	d.depth++
	defer func() { d.depth-- }()
	body := bufio.NewReaderSize(it.body, tarBlock)
	if start, _ := body.Peek(tarBlock); d.depth >= maxNesting || !mayBePacked(string(start)) {
		return d.visit(body)
	}
	bytes, err := spool(it.size, func(to io.Writer) error {
		_, err := body.WriteTo(to)
		return err
	})
	if err != nil {
		return err
	}
	defer bytes.close()
	return d.file(bytes)
}

func mayBePacked(start string) bool {
	return slices.ContainsFunc(packedStarts, func(magic string) bool { return strings.HasPrefix(start, magic) }) ||
		len(start) > tarMagicAt && strings.HasPrefix(start[tarMagicAt:], "ustar")
}

// load takes an artifact from its first sound copy, or else from its source.
func load(ctx context.Context, store infra.Store, artifact steps.Artifact) (*content, error) {
	for _, location := range artifact.Copies {
		if bytes, err := loadCopy(ctx, store, infra.Object{Path: location, Size: artifact.Size}); err == nil {
			if bytes.digest.sha256 == artifact.SHA256 {
				return bytes, nil
			}
			bytes.close()
		}
	}
	from, err := sourceAt(ctx, store, artifact.Source)
	if err != nil {
		return nil, err
	}
	bytes, err := from.load(ctx)
	if err == nil && bytes.digest.sha256 != artifact.SHA256 {
		bytes.close()
		return nil, infra.ErrChanged
	}
	return bytes, err
}

func loadCopy(ctx context.Context, store infra.Store, stored infra.Object) (*content, error) {
	if infra.IsRemote(stored.Path) {
		return remoteMember(store, "", stored).load(ctx)
	}
	return loadLocal(stored.Path)
}
