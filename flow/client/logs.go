package client

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/journal"
	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/flow/suggest"
	"github.com/jobflow/jobflow/flow/tasklog"
	"github.com/jobflow/jobflow/infra"
)

type (
	// Log describes what one attempt printed.
	Log = tasklog.Entry
	// LogFilter selects logs by step and by task.
	LogFilter = tasklog.Filter
)

// LogText is a log, or what has been added to it.
type LogText struct {
	Log
	Text string `json:"text"`
	// Alone says that the filter selects no other log, and never will.
	Alone bool `json:"-"`
}

const (
	// logBatch is how many logs are read at once.
	logBatch = 16
	// logPause is the least time between two looks at the logs of a live run.
	logPause = 200 * time.Millisecond
)

// ReadLog returns an attempt's log from an offset, and the offset from which to read
// next. The text is as the program printed it. A missing log is an fs.ErrNotExist.
func (c *Client) ReadLog(ctx context.Context, run, attempt string, from int64) (text []byte, end int64, err error) {
	if !layout.IsName(run) || !layout.IsName(attempt) {
		return nil, from, fmt.Errorf("the log of %s in run %s: %w", attempt, run, fs.ErrNotExist)
	}
	return tasklog.Read(ctx, c.store, infra.Join(c.root.Logs(run), attempt), from)
}

// StreamLogs passes the selected logs to show, in order. With follow it goes on to pass
// what is added to them, until the run has ended or lost its coordinator.
func (c *Client) StreamLogs(ctx context.Context, id string, filter LogFilter, follow bool, show func(LogText) error) error {
	reader, err := c.openLogs(ctx, id, filter)
	if err != nil {
		return err
	}
	for {
		began := time.Now()
		// The head is read first, so that the logs that are read after its end are whole.
		head, err := c.Head(ctx, reader.run.ID)
		if err != nil {
			return err
		} else if err := reader.catchUp(ctx); err != nil {
			return err
		}
		last := !follow || head.State.Ended() || head.Abandoned && !reader.run.Submission.Detached
		if err := reader.showNew(ctx, last, show); err != nil || last {
			return err
		} else if err := infra.Sleep(ctx, logPause+min(4*time.Since(began), 10*time.Second)); err != nil {
			return err
		}
	}
}

// logReader is a position in each of a run's logs.
type logReader struct {
	client   *Client
	filter   LogFilter
	run      *Run
	position *journal.Journal
	index    *tasklog.Index
	shown    map[string]logPosition
}

type logPosition struct {
	version string
	end     int64
}

func (c *Client) openLogs(ctx context.Context, id string, filter LogFilter) (*logReader, error) {
	head, err := c.Head(ctx, id)
	if err != nil {
		return nil, err
	}
	r := &logReader{
		client: c, filter: filter, run: history.New(head.ID), position: journal.Open(c.store, c.root, head.ID),
		index: tasklog.NewIndex(), shown: map[string]logPosition{},
	}
	if err := r.catchUp(ctx); err != nil {
		return nil, err
	} else if filter.Task != "" && !r.index.HasTask(filter.Task) {
		return nil, unknownTask(head.ID, filter.Task)
	}
	names := definitionPaths("", r.run.Definitions())
	if filter.Step != "" && !slices.Contains(names, history.Definition(filter.Step)) {
		return nil, fmt.Errorf("run %s has no step %q; %s", head.ID, filter.Step, suggest.Hint(filter.Step, names))
	}
	return r, nil
}

func unknownTask(run, id string) error {
	return fmt.Errorf("run %s has no task %q: give an id that starts with task_ or attempt_, as jobflow status and jobflow logs print them", run, id)
}

func definitionPaths(group string, steps []flow.Step) (paths []string) {
	for _, step := range steps {
		path := history.MemberPath(group, step.Name)
		paths = append(append(paths, path), definitionPaths(path, step.Steps)...)
	}
	return paths
}

func (r *logReader) catchUp(ctx context.Context) error {
	return r.position.CatchUp(ctx, r.run, r.index.Note)
}

func (r *logReader) list(ctx context.Context) ([]Log, error) {
	return r.index.List(ctx, r.client.store, r.client.root.Logs(r.run.ID), r.filter)
}

func (r *logReader) showNew(ctx context.Context, last bool, show func(LogText) error) error {
	logs, err := r.list(ctx)
	if err != nil {
		return err
	}
	alone := len(logs) == 1 && (last && len(r.shown) == 0 || r.filter.Task == logs[0].Attempt)
	logs = slices.DeleteFunc(logs, func(log Log) bool { return r.shown[log.Attempt].version == log.Version })
	for batch := range slices.Chunk(logs, logBatch) {
		texts, ends := make([][]byte, len(batch)), make([]int64, len(batch))
		var group errgroup.Group
		for i, log := range batch {
			group.Go(func() (err error) {
				texts[i], ends[i], err = r.client.ReadLog(ctx, r.run.ID, log.Attempt, r.shown[log.Attempt].end)
				return err
			})
		}
		if err := group.Wait(); errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("gc is removing run %s: %w", r.run.ID, err)
		} else if err != nil {
			return err
		}
		for i, log := range batch {
			if r.shown[log.Attempt] = (logPosition{log.Version, ends[i]}); len(texts[i]) == 0 {
				continue
			} else if err := show(LogText{Log: log, Text: string(texts[i]), Alone: alone}); err != nil {
				return err
			}
		}
	}
	return nil
}
