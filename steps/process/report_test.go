package process

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/task"
)

func TestReporterLinesAreReadAsHadoopReadsThem(t *testing.T) {
	const understood = "reporter:counter:g,plain,2\nreporter:counter:g,plain,1\r\nreporter:counter:g,negative,-3\n" +
		"reporter:counter:g,plus,+4\rreporter:counter:g,zero,0\nreporter:counter:g,big,5000000000\n" +
		"reporter:counter:g,trailing_comma,6,\nreporter:counter: g,space_before_group,7\nreporter:status: half way \n"
	const logged = "reporter:counter:g,space_before_amount, 8\nreporter:counter:g,fraction,1.5\nreporter:counter:g,no_amount\n" +
		"reporter:counter:g,comma,in_name,9\n reporter:counter:g,indented,10\nREPORTER:COUNTER:g,upper,11\nreporter:other:g,unknown,12\n\nno end"
	want := flow.Counters{"g": {"plain": 3, "negative": -3, "plus": 4, "zero": 0, "big": 5000000000, "trailing_comma": 6, "space_before_group": 7}}
	rapid.Check(t, func(t *rapid.T) {
		var log bytes.Buffer
		var status string
		r := newReport(&Spec{Log: &log, Status: func(text string) { status = text }}, nil)
		for rest := []byte(understood + logged); len(rest) > 0; {
			n, _ := r.Write(rest[:rapid.IntRange(1, len(rest)).Draw(t, "piece")])
			rest = rest[n:]
		}
		r.flush()
		if diff := cmp.Diff(want, r.counters()); diff != "" || status != "half way" || log.String() != logged+"\n" {
			t.Fatalf("status %q, log %q, counters %s", status, &log, diff)
		}
	})
}

func TestReporterPrefixCanBeChanged(t *testing.T) {
	spec := specOf(t, shell("echo '@counter:g,n,1' >&2; echo reporter:counter:g,n,5 >&2"))
	spec.Stdout, spec.ReporterPrefix = io.Discard, "@"
	if counters, err := Run(t.Context(), spec); err != nil || counters["g"]["n"] != 1 {
		t.Errorf("got %v, %v", counters, err)
	}
}

func TestTooManyCountersStopTheCommand(t *testing.T) {
	spec := specOf(t, shell(`awk 'BEGIN { for (i = 0; i < 9000; i++) print "reporter:counter:g," i ",1" }' >&2; sleep 60`))
	spec.Stdout = io.Discard
	_, err := Run(t.Context(), spec)
	if failure, ok := errors.AsType[*task.Failure](err); !ok || failure.Class != task.Fatal || !strings.Contains(failure.Message, "the limit is 2000") {
		t.Errorf("got %v", err)
	}
}

type lastWrite struct {
	total int
	last  []byte
}

func (w *lastWrite) Write(data []byte) (int, error) {
	w.total, w.last = w.total+len(data), append(w.last[:0], data...)
	return len(data), nil
}

func TestAFloodIsBoundedAndItsEndIsKept(t *testing.T) {
	var log lastWrite
	r := newReport(&Spec{Log: &log}, nil)
	for block, sent := bytes.Repeat([]byte("x"), 32<<10), 0; sent < maxLogged+1<<20; sent += len(block) {
		_, _ = r.Write(block)
	}
	for i := range 100 {
		_, _ = fmt.Fprintln(r, "line", i)
	}
	if log.total > maxLogged+2*maxLine || !bytes.Contains(log.last, []byte("not logged")) {
		t.Errorf("logged %d bytes, ending in %.80q", log.total, log.last)
	}
	if tail := r.lastLines(); !strings.HasPrefix(tail, "line 80\n") || !strings.HasSuffix(tail, "line 99") {
		t.Errorf("kept %q", tail)
	}
}
