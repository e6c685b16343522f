package split

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"syscall"

	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps/codec"
	"github.com/jobflow/jobflow/steps/record"
)

// Splits are opened ahead of their turn up to these bounds, to hide the store's latency.
const (
	maxOpen    = 32
	aheadBytes = 16 << 20
)

// Input is an open split. Its errors, but for io.EOF, are of type *task.Failure.
type Input struct {
	Split   task.Split
	span    record.Span
	body    *body
	decoder io.ReadCloser
	records *record.Reader
}

// Open starts to read a split whose records end in delimiter, or else in line ends.
func Open(ctx context.Context, store infra.Reader, s task.Split, delimiter string) (*Input, error) {
	in := &Input{Split: s, span: record.Span{Offset: s.Offset, Length: s.Length, Aligned: s.Aligned, Delimiter: delimiter}}
	in.body = &body{ctx: ctx, store: store, file: s.File, offset: in.span.From(), end: s.File.Size}
	if s.Aligned {
		in.body.end = s.Offset + s.Length
	}
	through := s.Offset + s.Length + overrun
	if Compressed(s.File) {
		in.span, through = record.Whole(delimiter), s.File.Size
	}
	if err := in.body.open(through); err != nil {
		return nil, in.explain(err)
	}
	return in, nil
}

// OpenEach yields splits in order, and closes each after its turn.
func OpenEach(ctx context.Context, store infra.Reader, splits []task.Split, delimiter string) iter.Seq2[*Input, error] {
	type opened struct {
		input *Input
		err   error
	}
	return func(yield func(*Input, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		var queue []chan opened
		defer func() {
			cancel()
			for _, pending := range queue {
				(<-pending).input.Close()
			}
		}()
		var queued int64
		storeOf := storesOf(ctx, store, splits)
		for i, current := range splits {
			for i+len(queue) < len(splits) && len(queue) < maxOpen && (len(queue) < 2 || queued < aheadBytes) {
				s, store, pending := splits[i+len(queue)], storeOf(i+len(queue)), make(chan opened, 1)
				queue, queued = append(queue, pending), queued+s.Length
				go func() {
					input, err := Open(ctx, store, s, delimiter)
					pending <- opened{input, err}
				}()
			}
			next := <-queue[0]
			queue, queued = queue[1:], queued-current.Length
			more := yield(next.input, next.err)
			next.input.Close()
			if !more {
				return
			}
		}
	}
}

// Lines returns one or more records, each followed by an LF, valid until the next call.
func (in *Input) Lines() ([]byte, error) {
	if err := in.begin(); err != nil {
		return nil, err
	}
	lines, err := in.records.Lines()
	return lines, in.explain(err)
}

// Record returns one record, valid until the next call, and its offset in the file's content.
func (in *Input) Record() ([]byte, int64, error) {
	if err := in.begin(); err != nil {
		return nil, 0, err
	}
	text, offset, err := in.records.Record()
	return text, offset, in.explain(err)
}

// Origin returns the local file that holds exactly the lines that Lines last returned, and where.
// For any other bytes it returns nil. Whoever reads it there must call Verify afterwards.
func (in *Input) Origin(lines []byte) (syscall.Conn, int64) {
	offset, verbatim := in.records.Verbatim(lines)
	if file, local := in.body.reader.(infra.OpenFile); local && verbatim && !Compressed(in.Split.File) {
		return file, offset
	}
	return nil, 0
}

// Verify fails if a local file has been written to since it was opened.
func (in *Input) Verify() error {
	file, open := in.body.reader.(infra.OpenFile)
	if !open || in.body.err != nil {
		return nil
	}
	in.body.err = file.Verify()
	return in.explain(in.body.err)
}

// Stored returns how many of the split's stored bytes have been read.
func (in *Input) Stored() int64 {
	return min(max(0, in.body.offset-in.Split.Offset), in.Split.Length)
}

// Close releases the input, which may be nil.
func (in *Input) Close() {
	if in == nil {
		return
	}
	if in.records != nil {
		in.records.Release()
		_ = in.decoder.Close()
	}
	in.body.close()
}

// begin takes buffers only when the split's turn has come.
func (in *Input) begin() (err error) {
	if in.records != nil {
		return nil
	}
	format := codecOf(in.Split.File)
	if in.Split.File.Size == 0 {
		format = codec.None
	}
	if in.decoder, err = format.NewReader(in.body); err != nil {
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		return in.explain(err)
	}
	in.records = record.NewReader(in.decoder, in.span)
	return nil
}

func (in *Input) explain(err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, io.EOF) {
		if err = in.body.verify(); err == nil {
			return io.EOF
		}
	}
	name := in.Split.File.Source().Path
	failure := &task.Failure{Class: task.Fatal, Input: in.Split.String()}
	switch {
	case in.body.changed():
		failure.Message = name + " changed or was removed while the job was reading it"
		failure.Hint = "run the step again once the file is complete; `require_success: true` waits for a folder's _SUCCESS"
	case in.body.err != nil:
		failure.Class, failure.Message = task.Transient, fmt.Sprintf("read %s: %v", name, in.body.err)
	case errors.Is(err, record.ErrTooLong):
		failure.Message = fmt.Sprintf("%s at byte %d: %v", name, in.records.Offset(), err)
		failure.Hint = "if records end in something other than a line end, set the property textinputformat.record.delimiter"
	case errors.Is(err, io.ErrUnexpectedEOF):
		failure.Message = fmt.Sprintf("%s is truncated: its %s data ends early", name, codecOf(in.Split.File))
		failure.Hint = "copy the file again, or leave it out with `exclude`"
	default:
		failure.Message = fmt.Sprintf("%s is not valid %s data: %v", name, codecOf(in.Split.File), err)
		failure.Hint = "the suffix decides how a file is read: rename it if it is not compressed that way, or leave it out with `exclude`"
	}
	return failure
}
