package mapreduce

import (
	"context"
	"fmt"
	"io"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/steps/cache"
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
	// entry, if set, takes a copy of the file.
	entry *cache.Writer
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
	if p.file, err = p.create(); err != nil {
		return err
	}
	var to io.Writer = p.file
	if p.entry != nil {
		to = io.MultiWriter(p.file, p.entry)
	}
	p.encoder, err = codec.Codec(p.settings.Compress).NewWriter(to)
	return err
}

// finish returns the part, or nothing if it is empty and the job leaves those out.
// counters go into its cache entry.
func (p *part) finish(counters flow.Counters) ([]task.Part, error) {
	parts, err := p.close()
	if err == nil && p.entry != nil {
		p.entry.Commit(cache.Facts{Counters: counters, NoPart: parts == nil})
	}
	return parts, err
}

// restore is finish for a part that an entry holds.
func (p *part) restore(entry *cache.Entry) ([]task.Part, cache.Facts, error) {
	file, err := p.create()
	if err != nil {
		return nil, cache.Facts{}, p.explain(err)
	}
	defer file.Discard()
	facts, err := entry.CopyTo(file)
	if err != nil || facts.NoPart {
		return nil, facts, p.explain(err)
	}
	finished, err := file.Finish()
	return []task.Part{finished}, facts, p.explain(err)
}

func (p *part) close() ([]task.Part, error) {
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
	if p.encoder != nil {
		_ = p.encoder.Close()
	}
	if p.file != nil {
		p.file.Discard()
	}
	if p.entry != nil {
		p.entry.Discard()
	}
}

func (p *part) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("write %s: %w", p.name, err)
}
