package replay

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/jobflow/jobflow/bootstrap/executor"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/steps/hadoop"
	"github.com/jobflow/jobflow/steps/mapreduce"
	"github.com/jobflow/jobflow/steps/split"
)

// shownLine is how much of a line a Finding holds, in bytes.
const shownLine = 4 << 10

// Finding is what a search of a mapper's input came to.
type Finding struct {
	Verdict Verdict `json:"verdict"`
	File    string  `json:"file,omitempty"`
	// Line counts from 1 at the start of the file, and Offset from 0. In a compressed file both count its content.
	Line       int64 `json:"line,omitempty"`
	Offset     int64 `json:"offset"`
	Compressed bool  `json:"compressed,omitempty"`
	// Text is the line's start, and Length its whole length.
	Text   string `json:"text"`
	Length int    `json:"length"`
	// From is the first line that the failure needs, which is Line if one is enough.
	From int64 `json:"from,omitempty"`
	// Runs counts how often the mapper was run.
	Runs int `json:"runs"`
}

// search is the narrowing of one split's failure.
type search struct {
	*stage
	position int
	spool    *os.File
	// bounds holds where each record starts in spool, and then the spool's size.
	bounds []int64
	runs   int
}

func (s *stage) bisect(ctx context.Context, failure *task.Failure) (*Finding, error) {
	position := slices.IndexFunc(s.work.Splits, func(split task.Split) bool { return split.String() == failure.Input })
	if position < 0 || failure.Class != task.Program {
		return &Finding{Verdict: NotTheMapper}, nil
	}
	q := &search{stage: s, position: position}
	var err error
	if q.spool, err = os.Create(filepath.Join(s.folder, "input")); err != nil {
		return nil, err
	}
	defer q.spool.Close()
	buffered := bufio.NewWriterSize(q.spool, 1<<20)
	ends, err := mapreduce.Spool(ctx, s.store, s.executor.NewAttempt(s.job, s.id, s.work), position, buffered)
	if err != nil {
		return nil, err
	} else if err := buffered.Flush(); err != nil {
		return nil, err
	}
	q.bounds = append([]int64{0}, ends...)
	s.Say(fmt.Sprintf("running the mapper on fewer and fewer of the %d lines of %s", len(ends), failure.Input))
	verdict, first, last := narrow(len(ends), failure, func(spans ...span) *task.Failure { return q.try(ctx, spans) })
	finding := &Finding{Verdict: verdict, Runs: q.runs}
	if ctx.Err() != nil || verdict != OneLine && verdict != AfterHeader && verdict != SeveralLines {
		return finding, ctx.Err()
	}
	err = q.locate(ctx, last, finding)
	finding.From = finding.Line - int64(last-first)
	return finding, err
}

// try runs the mapper on some records, in a fresh folder.
func (q *search) try(ctx context.Context, spans []span) *task.Failure {
	q.runs++
	var pieces []io.Reader
	for _, s := range spans {
		pieces = append(pieces, io.NewSectionReader(q.spool, q.bounds[s.from], q.bounds[s.to]-q.bounds[s.from]))
	}
	e := q.executor
	e.Kinds.MapReduce = mapreduce.Probe(q.position, io.MultiReader(pieces...))
	attempt := e.NewAttempt(q.job, q.id, q.work)
	defer executor.Clear(attempt)
	_, failure := e.Rehearse(ctx, attempt, nil, nil)
	return failure
}

// locate fills in where one of the split's records is in its file.
func (q *search) locate(ctx context.Context, index int, finding *Finding) error {
	own := q.work.Splits[q.position]
	finding.File, finding.Compressed = own.File.Source().Path, split.Compressed(own.File)
	err := q.scan(ctx, own, func(text []byte, offset int64) bool {
		if finding.Line++; finding.Line > int64(index) {
			finding.Offset, finding.Text, finding.Length = offset, string(text[:min(len(text), shownLine)]), len(text)
		}
		return finding.Line <= int64(index)
	})
	if err != nil || own.Offset == 0 {
		return err
	}
	q.Say(fmt.Sprintf("the line is at byte %d; counting the lines before it", finding.Offset))
	finding.Line = 0
	return q.scan(ctx, task.Split{File: own.File, Length: own.File.Size}, func(_ []byte, offset int64) bool {
		finding.Line++
		return offset < finding.Offset
	})
}

// scan passes a split's records to more until that has seen enough, which it must.
func (q *search) scan(ctx context.Context, s task.Split, more func(text []byte, offset int64) bool) error {
	settings, err := hadoop.SettingsOf(&q.job.Step)
	if err != nil {
		return err
	}
	input, err := split.Open(ctx, q.store, s, settings.Delimiter)
	if err != nil {
		return err
	}
	defer input.Close()
	for ctx.Err() == nil {
		if text, offset, err := input.Record(); err != nil || !more(text, offset) {
			return err
		}
	}
	return ctx.Err()
}
