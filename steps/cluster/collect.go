package cluster

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps"
	"github.com/jobflow/jobflow/steps/command"
	"github.com/jobflow/jobflow/steps/commit"
	"github.com/jobflow/jobflow/steps/hadoop"
	"github.com/jobflow/jobflow/steps/process"
)

// report is what a script on the cluster stores when a command ends, since EMR uploads
// its own logs only every five minutes. Its first line holds the format, exit code, name
// and input between tabs; the end of standard error follows.
type report struct {
	exit        int
	name, input string
	text        []byte
}

func readReport(ctx context.Context, store infra.Reader, location string) (report, error) {
	data, _, err := infra.ReadAll(ctx, store, location)
	if err != nil {
		return report{}, err
	}
	header, text, _ := bytes.Cut(data, []byte("\n"))
	if fields := strings.SplitN(string(header), "\t", 4); len(fields) == 4 && fields[0] == strconv.Itoa(task.Format) {
		if exit, err := strconv.Atoi(fields[1]); err == nil {
			return report{exit, fields[2], fields[3], text}, nil
		}
	}
	return report{}, fmt.Errorf("%s is not a report in format %d", location, task.Format)
}

func (r report) lastLines() string {
	_, lines, _ := process.ReadRecorded(r.text, nil) // Its counters are of no interest here.
	return lines
}

// collect returns the result of a step: an fs.ErrNotExist if it has left none, and a
// *task.Failure if it failed.
func (e *Engine) collect(ctx context.Context, attempt *steps.Attempt, s *submission) (task.Output, error) {
	result, err := readReport(ctx, e.store, s.at("report"))
	if err != nil {
		return task.Output{}, err
	}
	var output task.Output
	if output.Counters, _, err = process.ReadRecorded(result.text, attempt.Stderr); err != nil {
		return task.Output{}, err
	}
	if s.job.Step.MapReduce == nil {
		if output.Values, err = e.collectPrinted(ctx, attempt, s); err != nil {
			return task.Output{}, err
		}
	}
	if !slices.Contains(s.okExit(), result.exit) {
		return task.Output{}, e.explain(ctx, s, result)
	}
	output.Counters.Merge(hadoop.ParseCounters(string(result.text)))
	if output.Parts, err = e.parts(ctx, s); err != nil {
		return task.Output{}, err
	}
	if output.Parts, err = commit.Bundle(ctx, e.store, attempt, output.Parts); err != nil {
		return task.Output{}, err
	}
	e.forget(s.job)
	return output, nil
}

// collectSuccess is collect for an earlier attempt's step, whose failure is not to be logged again.
func (e *Engine) collectSuccess(ctx context.Context, attempt *steps.Attempt, s *submission) (task.Output, error) {
	if result, err := readReport(ctx, e.store, s.at("report")); err != nil || !slices.Contains(s.okExit(), result.exit) {
		return task.Output{}, cmp.Or(err, fs.ErrNotExist)
	}
	return e.collect(ctx, attempt, s)
}

// collectPrinted passes on a jar's or Spark application's standard output, and returns its values.
func (e *Engine) collectPrinted(ctx context.Context, attempt *steps.Attempt, s *submission) (map[string]string, error) {
	stdout, _, err := infra.ReadAll(ctx, e.store, s.at("stdout"))
	if err == nil && attempt.Stdout != nil {
		_, err = attempt.Stdout.Write(stdout)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	values, _, err := e.store.Open(ctx, s.at("values"), infra.Range{})
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer values.Close()
	return command.ParseValues(values)
}

func (e *Engine) parts(ctx context.Context, s *submission) ([]task.Part, error) {
	parts, err := commit.PartsOf(ctx, e.store, s.at("output"))
	if err != nil || s.job.Step.MapReduce == nil {
		return parts, err
	}
	// Scratch data can expire between a step's end and a resume.
	if _, err := e.store.Stat(ctx, s.at("output", commit.SuccessName)); err != nil {
		return nil, err
	}
	// EMR's file system leaves markers for folders beside the parts.
	parts = slices.DeleteFunc(parts, func(p task.Part) bool { return !partPattern.MatchString(p.Name) })
	if s.mapOnly {
		err = e.numberInInputOrder(ctx, s, parts)
	}
	return parts, err
}

var partPattern = regexp.MustCompile(`^part-(\d+)(\.\w+)?$`)

// numberInInputOrder renames the parts of a map-only job, which Hadoop numbers longest
// split first. Each mapper has left an empty object that says which split it had.
func (e *Engine) numberInInputOrder(ctx context.Context, s *submission, parts []task.Part) error {
	type mapped struct{ partition, file, start int64 }
	var splits []mapped
	for object, err := range e.store.List(ctx, s.at("splits"), infra.Listing{}) {
		if err != nil {
			return err
		}
		var m mapped
		if _, err := fmt.Sscanf(path.Base(object.Path), "%d-%d-%d", &m.partition, &m.file, &m.start); err != nil {
			return fmt.Errorf("%s names no split: %w", object.Path, err)
		}
		splits = append(splits, m)
	}
	slices.SortFunc(splits, func(a, b mapped) int { return cmp.Or(cmp.Compare(a.file, b.file), cmp.Compare(a.start, b.start)) })
	names := map[string]string{}
	for position, m := range splits {
		names[fmt.Sprintf("%05d", m.partition)] = fmt.Sprintf("part-%05d", position)
	}
	for i, part := range parts {
		match := partPattern.FindStringSubmatch(part.Name)
		if names[match[1]] == "" {
			return fmt.Errorf("no mapper has said which split %s came from", part.Name)
		}
		parts[i].Name = names[match[1]] + match[2]
	}
	return nil
}

// explain prefers the report of the task that used up its attempts to Hadoop's own log.
func (e *Engine) explain(ctx context.Context, s *submission, result report) error {
	culprit, attempts, err := e.mostFailed(ctx, s)
	if err != nil {
		return err
	}
	// A task that failed once was most likely retried with success.
	if attempts > 0 && attempts >= min(2, s.attempts) {
		if result, err = readReport(ctx, e.store, culprit); err != nil {
			return err
		}
	}
	failure := &task.Failure{
		Class:   task.Program,
		Message: fmt.Sprintf("%s exited with code %d on EMR", result.name, result.exit),
		Input:   result.input,
		Stderr:  result.lastLines(),
	}
	switch isTask := result.name != s.command[0]; {
	case result.exit == 127:
		failure.Hint = "a command was not found: install it in a bootstrap action, or ship it in `files`"
	case isTask && (result.exit == 1 && len(failure.Stderr) == 0 || result.exit == 141):
		failure.Hint = fmt.Sprintf("grep exits with 1 when nothing matches, and `sort | head` with 141: if that is fine, set `ok_exit: [0, %d]`", result.exit)
	}
	return failure
}

// mostFailed returns a report of the Hadoop task that left the most, and their number.
func (e *Engine) mostFailed(ctx context.Context, s *submission) (location string, attempts int, err error) {
	failures := map[string]int{}
	for object, err := range e.store.List(ctx, s.at("failures"), infra.Listing{}) {
		if err != nil {
			return "", 0, err
		}
		id := path.Dir(object.Path)
		if failures[id]++; failures[id] > attempts {
			location, attempts = object.Path, failures[id]
		}
	}
	return location, attempts, nil
}
