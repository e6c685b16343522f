package process

import (
	"bytes"
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/task"
)

const (
	// One command may report maxCounters distinct counters, whose names total maxCounterBytes.
	maxCounters     = 2000
	maxCounterBytes = 128 << 10
	// maxLine is where a longer line of standard error is broken.
	maxLine   = 64 << 10
	maxStatus = 1 << 10
	maxLogged = 64 << 20
	tailLines = 20
	tailBytes = 4 << 10
)

// report reads a command's standard error.
type report struct {
	spec *Spec
	fail func(error)

	counterPrefix, statusPrefix []byte
	// amounts is keyed by "group,name".
	amounts   map[string]*int64
	nameBytes int

	// partial is a line that has not ended yet; batch holds the lines for the next write to the log.
	partial, batch, tail []byte
	// reported is set after a reporter line that ended in CR, whose LF is no blank line.
	reported bool
	logged   int
}

func newReport(spec *Spec, fail func(error)) *report {
	prefix := cmp.Or(spec.ReporterPrefix, "reporter:")
	return &report{spec: spec, fail: fail, counterPrefix: []byte(prefix + "counter:"), statusPrefix: []byte(prefix + "status:")}
}

// Write takes any piece of the stream. As in Hadoop, a lone CR ends a line too.
func (r *report) Write(data []byte) (int, error) {
	for rest := data; len(rest) > 0; {
		end := bytes.IndexAny(rest, "\r\n") + 1
		if end == 0 {
			if r.partial = append(r.partial, rest...); len(r.partial) >= maxLine {
				r.endPartial()
			}
			break
		}
		line := rest[:end]
		if len(r.partial) > 0 {
			line = append(r.partial, line...)
			r.partial = line[:0]
		}
		r.take(line)
		rest = rest[end:]
	}
	r.log()
	return len(data), nil
}

func (r *report) endPartial() {
	r.take(append(r.partial, '\n'))
	r.partial = r.partial[:0]
}

// flush takes a last line that had no end.
func (r *report) flush() {
	if len(r.partial) > 0 {
		r.endPartial()
		r.log()
	}
}

func (r *report) take(line []byte) {
	if r.reported && line[0] == '\n' {
		r.reported = false
		return
	}
	understood := false
	if text, ok := bytes.CutPrefix(line, r.counterPrefix); ok {
		understood = r.count(bytes.TrimSpace(text))
	} else if text, ok := bytes.CutPrefix(line, r.statusPrefix); ok {
		if understood = true; r.spec.Status != nil {
			r.spec.Status(validText(bytes.TrimSpace(text[:min(len(text), maxStatus)])))
		}
	}
	r.reported = understood && line[len(line)-1] == '\r'
	if !understood {
		r.batch = append(r.batch, line...)
	}
}

// count takes "group,name,amount", and reports whether it had that form.
func (r *report) count(text []byte) bool {
	text = bytes.TrimRight(text, ",")
	if bytes.Count(text, []byte(",")) != 2 {
		return false
	}
	cut := bytes.LastIndexByte(text, ',')
	amount, err := strconv.ParseInt(string(text[cut+1:]), 10, 64)
	if err != nil {
		return false
	}
	if total := r.amounts[string(text[:cut])]; total != nil {
		*total += amount
	} else {
		r.addCounter(string(text[:cut]), amount)
	}
	return true
}

func (r *report) addCounter(key string, amount int64) {
	if r.nameBytes += len(key); len(r.amounts) == maxCounters || r.nameBytes > maxCounterBytes {
		r.fail(&task.Failure{
			Class: task.Fatal,
			Message: fmt.Sprintf("%s reported too many counters: the limit is %d, with %d KiB of names (the last was %.80q)",
				r.spec.Name, maxCounters, maxCounterBytes>>10, key),
			Hint: "a counter's name should not come from the data: print such counts as records, and add them with `reducer: sum`",
		})
		return
	}
	if r.amounts == nil {
		r.amounts = map[string]*int64{}
	}
	r.amounts[key] = &amount
}

func (r *report) counters() flow.Counters {
	var counters flow.Counters
	for key, amount := range r.amounts {
		group, name, _ := strings.Cut(validText([]byte(key)), ",")
		counters.Add(group, name, *amount)
	}
	return counters
}

func (r *report) log() {
	if len(r.batch) == 0 {
		return
	}
	telling := r.batch
	if r.spec.Chatter != nil {
		telling = r.spec.Chatter.ReplaceAll(telling, nil)
	}
	if r.tail = append(r.tail, telling...); len(r.tail) > 4*tailBytes {
		r.tail = append(r.tail[:0], r.tail[len(r.tail)-2*tailBytes:]...)
	}
	if r.spec.Log != nil && r.logged < maxLogged {
		// A log that cannot be written does not fail the command.
		_, _ = r.spec.Log.Write(r.batch)
		if r.logged += len(r.batch); r.logged >= maxLogged {
			r.note("standard error passed %d MiB, and the rest is not logged", maxLogged>>20)
		}
	}
	r.batch = r.batch[:0]
}

// note adds a line of jobflow's own to the log.
func (r *report) note(format string, args ...any) {
	if r.spec.Log != nil {
		_, _ = fmt.Fprintf(r.spec.Log, "jobflow: "+format+"\n", args...)
	}
}

// lastLines returns the end of standard error, from the start of a line where it can.
func (r *report) lastLines() string {
	tail := bytes.TrimRight(r.tail, "\r\n")
	if len(tail) > tailBytes {
		tail = tail[len(tail)-tailBytes:]
		tail = tail[bytes.IndexByte(tail, '\n')+1:]
	}
	for bytes.Count(tail, []byte("\n")) >= tailLines {
		_, tail, _ = bytes.Cut(tail, []byte("\n"))
	}
	return validText(tail)
}

func validText(text []byte) string { return strings.ToValidUTF8(string(text), "\ufffd") }
