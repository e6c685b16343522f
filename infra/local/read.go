package local

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"

	"github.com/jobflow/jobflow/infra"
)

func (store) Open(ctx context.Context, path string, r infra.Range) (io.ReadCloser, infra.Object, error) {
	// Without O_NONBLOCK, opening a named pipe waits for a writer.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, infra.Object{}, readError(path, err)
	}
	info, err := statReadable(file, r.Version)
	if err != nil {
		_ = file.Close()
		return nil, infra.Object{}, err
	}
	body := &reader{ctx: ctx, file: file, opened: info, offset: r.Offset, left: r.Span(info.Size())}
	return body, objectOf(path, info), nil
}

func statReadable(file *os.File, version string) (fs.FileInfo, error) {
	info, err := file.Stat()
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, fmt.Errorf("%s is a folder, not a file", file.Name())
	case version != "" && version != versionOf(info):
		return nil, fmt.Errorf("%s: %w", file.Name(), infra.ErrChanged)
	}
	return info, checkKind(file.Name(), info)
}

// reader reads a range of a file, and never returns bytes written after it was opened.
type reader struct {
	ctx          context.Context
	file         *os.File
	opened       fs.FileInfo
	offset, left int64
}

func (r *reader) Read(p []byte) (int, error) {
	if r.left == 0 {
		return 0, io.EOF
	}
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	n, readErr := r.file.ReadAt(p[:min(int64(len(p)), r.left)], r.offset)
	// Checking after every read also covers callers that stop before the end.
	if err := r.Verify(); err != nil {
		return 0, err
	} else if readErr == io.EOF {
		return 0, r.changed()
	}
	r.offset += int64(n)
	r.left -= int64(n)
	return n, readErr
}

func (r *reader) changed() error { return fmt.Errorf("%s: %w", r.file.Name(), infra.ErrChanged) }

// Verify implements infra.OpenFile.
func (r *reader) Verify() error {
	now, err := r.file.Stat()
	if err == nil && (now.Size() != r.opened.Size() || !now.ModTime().Equal(r.opened.ModTime())) {
		return r.changed()
	}
	return err
}

// SyscallConn implements infra.OpenFile.
func (r *reader) SyscallConn() (syscall.RawConn, error) { return r.file.SyscallConn() }

func (r *reader) Close() error { return r.file.Close() }
