package mapreduce

import (
	"context"
	"fmt"
	"io"

	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/steps/codec"
	"github.com/jobflow/jobflow/steps/commit"
	"github.com/jobflow/jobflow/steps/hadoop"
	"github.com/jobflow/jobflow/steps/record"
)

// part is one file of the job's output, opened by its first line.
type part struct {
	settings *hadoop.Settings
	name     string
	create   func() (*commit.PartWriter, error)
	file     *commit.PartWriter
	encoder  io.WriteCloser
	records  int64
}

func (e *execution) newPart(ctx context.Context, number int) *part {
	p := &part{settings: &e.settings, name: fmt.Sprintf("part-%05d%s", number, codec.Codec(e.settings.Compress).Suffix())}
	p.create = func() (*commit.PartWriter, error) { return commit.NewPart(ctx, e.store, e.Attempt, p.name) }
	return p
}

// printed is the sink for a command's lines, whose keys end as fields says.
func (p *part) printed(fields hadoop.Fields) sink {
	if p.settings.KeyOnlyOutput {
		return p.write
	}
	format := keyFormat(fields)
	var scratch []byte
	return func(lines []byte) error { return p.write(format.Rejoin(&scratch, lines, p.settings.OutputSeparator)) }
}

// write is the sink for finished lines.
func (p *part) write(lines []byte) error {
	p.records += record.Count(lines)
	err := p.open()
	if err == nil {
		_, err = p.encoder.Write(lines)
	}
	return p.explain(err)
}

func (p *part) open() (err error) {
	if p.file != nil {
		return nil
	}
	if p.file, err = p.create(); err == nil {
		p.encoder, err = codec.Codec(p.settings.Compress).NewWriter(p.file)
	}
	return err
}

// finish returns the part, or nothing if it is empty and the job leaves those out.
func (p *part) finish() ([]task.Part, error) {
	if p.file == nil && p.settings.LazyOutput {
		return nil, nil
	}
	var finished task.Part
	err := p.open()
	if err == nil {
		err = p.encoder.Close()
	}
	if err == nil {
		finished, err = p.file.Finish()
	}
	if err != nil {
		p.discard()
		return nil, p.explain(err)
	}
	return []task.Part{finished}, nil
}

func (p *part) discard() {
	if p.file != nil {
		p.file.Discard()
	}
}

func (p *part) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("write %s: %w", p.name, err)
}
