package mapreduce

import (
	"context"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/task"
)

// localInput adds a file whose pages a mapper can be lent.
func (r *rig) localInput(content string) {
	path := filepath.Join(r.job.Dir, "local-input")
	r.must(os.WriteFile(path, []byte(content), 0o666))
	object, err := r.store.Stat(context.Background(), path)
	r.must(err)
	r.files = append(r.files, task.File{Object: object})
}

func TestAMapperReadsALocalFileAsItReadsAnObject(t *testing.T) {
	dir := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		var text strings.Builder
		text.WriteString(rapid.SampledFrom([]string{"", "\ufeff"}).Draw(t, "mark"))
		for range 2 + random.IntN(6) {
			line := strings.Repeat(string(rune('a'+random.IntN(26))), []int{0, 7, 1000, 300 << 10}[random.IntN(4)])
			line += []string{"\n", "\n", "\n", "\r", "\r\n", "|", ""}[random.IntN(7)]
			text.WriteString(strings.Repeat(line, 1+random.IntN(200<<10)/(len(line)+1)))
		}
		body := flow.MapReduce{Mapper: shell("cksum"), Split: flow.Split{Max: smallInput + random.Int64N(2<<20)}}
		properties := rapid.SampledFrom([][]string{nil, nil, {"textinputformat.record.delimiter=|"}}).Draw(t, "properties")
		local := newRig(t, dir, body, properties...)
		local.localInput(text.String())
		got, want := local.run(), newRig(t, dir, body, properties...).input("a", text.String()).run()
		if strings.Join(got, "") != strings.Join(want, "") {
			t.Fatalf("the mappers read %q, not %q", got, want)
		}
	})
}

func TestALocalFileMustNotChangeUntilItsMapperHasEnded(t *testing.T) {
	const change = `cat >/dev/null; echo x >> local-input`
	r := newRig(t, t.TempDir(), flow.MapReduce{Mapper: shell(change)})
	r.localInput(strings.Repeat("line\n", smallInput))
	if failure := r.failure(); failure.Class != task.Fatal || !strings.Contains(failure.Message, "local-input changed") {
		t.Errorf("got %+v", failure)
	}

	r = newRig(t, t.TempDir(), flow.MapReduce{Mapper: shell(`wc -l | tr -d ' '; rm local-input`)})
	r.localInput(strings.Repeat("line\n", smallInput))
	expect(t, r.run(), "131072\n")
}
