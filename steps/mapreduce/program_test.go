package mapreduce

import (
	"fmt"
	"strings"
	"testing"

	"github.com/jobflow/jobflow/flow"
)

func TestAProgramGetsAllItsInputWhateverItsSize(t *testing.T) {
	const line, pipe = "1234567\n", 64 << 10
	for _, size := range []int{0, len(line), pipe, pipe + len(line), smallInput, smallInput + len(line), 4 * smallInput} {
		for command, want := range map[string]string{
			// Each fills its output before it reads, if it reads at all.
			`seq 100000; [ -p /dev/stdin ]; wc -c | tr -d ' '`: fmt.Sprint(size),
			`seq 100000`: "100000",
		} {
			r := newRig(t, t.TempDir(), flow.MapReduce{Mapper: shell(command)})
			r.localInput(strings.Repeat(line, size/len(line)))
			if got := r.run()[0]; !strings.HasSuffix(got, "\n"+want+"\n") {
				t.Errorf("%s on %d bytes ended in %q, not %q", command, size, got[max(0, len(got)-20):], want)
			}
		}
	}
}
