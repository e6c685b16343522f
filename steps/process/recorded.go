package process

import (
	"io"

	"github.com/jobflow/jobflow/flow"
)

// ReadRecorded reads the standard error of a command that ran elsewhere as it would a
// running one's. It returns the counters and the last lines; log, if not nil, takes the rest.
func ReadRecorded(stderr []byte, log io.Writer) (counters flow.Counters, lastLines string, err error) {
	r := newReport(&Spec{Name: "the command", Log: log}, func(failure error) { err = failure })
	_, _ = r.Write(stderr) // It takes everything.
	r.flush()
	return r.counters(), r.lastLines(), err
}
