package mapreduce

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps/codec"
)

const (
	benchmarkSize = 100 << 20
	filler        = "0123456789abcdefghijklmnopqrstuvwxyz0123456789abcdefghijklmnopqrstuvwxyz0123456789abcdef"
	awkWords      = `awk '{ for (i = 1; i <= NF; i++) print $i "\t1" }'`
	awkSum        = `awk -F'\t' '{ k = $1 "" } NR > 1 && k != p { print p "\t" n; n = 0 } { p = k; n += $2 } END { print p "\t" n }'`
)

// generator appends line i.
type generator func(dst []byte, i int, random *rand.Rand) []byte

func randomKeys(dst []byte, _ int, random *rand.Rand) []byte {
	for range 10 {
		dst = append(dst, byte('!'+random.IntN(94)))
	}
	return append(append(append(dst, '\t'), filler...), '\n')
}

func prose(dst []byte, _ int, random *rand.Rand) []byte {
	for range 10 {
		dst = fmt.Appendf(dst, "w%x ", random.Uint64N(1<<random.IntN(20))*2654435761%(1<<24))
	}
	return append(dst, '\n')
}

func urls(dst []byte, i int, random *rand.Rand) []byte {
	return fmt.Appendf(dst, "https://www.example.com/catalog/2027/items/%d/reviews/%d\t%d\n", random.IntN(5000), random.IntN(1e6), i)
}

func ascending(dst []byte, i int, _ *rand.Rand) []byte {
	return fmt.Appendf(dst, "%012d\t%s\n", i, filler)
}

func hotKey(dst []byte, i int, random *rand.Rand) []byte {
	if i%10 == 0 {
		return randomKeys(dst, i, random)
	}
	return fmt.Appendf(dst, "hot\t%d %s\n", random.Uint32(), filler)
}

func readings(dst []byte, i int, random *rand.Rand) []byte {
	return fmt.Appendf(dst, "user%d\t%.2f\t%d\n", random.IntN(50_000), random.NormFloat64()*1000, i)
}

func prices(dst []byte, _ int, random *rand.Rand) []byte {
	return fmt.Appendf(dst, "shop%d\t%.2f\n", random.IntN(50_000), random.Float64()*1000)
}

func longLines(dst []byte, i int, random *rand.Rand) []byte {
	dst = randomKeys(dst, i, random)
	for dst = dst[:len(dst)-1]; random.IntN(1000) > 0; {
		dst = append(dst, filler...)
	}
	return append(dst, '\n')
}

// BenchmarkJob runs jobs in two slots, and reports the CPU time of the engine and of the commands.
func BenchmarkJob(b *testing.B) {
	sorting := flow.MapReduce{Mapper: shell("cat"), Reducer: shell("cat"), Reducers: new(2)}
	wide, secondary, ranged := sorting, sorting, sorting
	wide.Reducers, ranged.PartitionBy = new(200), flow.PartitionByRange
	secondary.KeyFields, secondary.SortBy, secondary.PartitionBy = 2, "-k1,1 -k2,2nr", "-k1,1"
	for _, shape := range []struct {
		name string
		line generator
		body flow.MapReduce
	}{
		{"sort", randomKeys, sorting},
		{"sort.gz", randomKeys, sorting},
		{"sort.zst", randomKeys, sorting},
		{"range", randomKeys, ranged},
		{"200-reducers", randomKeys, wide},
		{"common-prefix", urls, sorting},
		{"sorted", ascending, sorting},
		{"hot-key", hotKey, sorting},
		{"secondary-sort", readings, secondary},
		{"long-lines", longLines, sorting},
		{"map-only", randomKeys, flow.MapReduce{Mapper: shell("cat")}},
		{"count", prose, flow.MapReduce{Mapper: shell(awkWords), Reducer: shell(awkSum), Reducers: new(2)}},
		{"count-combiner", prose, flow.MapReduce{Mapper: shell(awkWords), Combiner: shell(awkSum), Reducer: shell(awkSum), Reducers: new(2)}},
		{"count-sum", prose, flow.MapReduce{Mapper: shell(awkWords), Reducer: shell("sum"), Reducers: new(2)}},
		{"decimal-sum", prices, flow.MapReduce{Reducer: shell("sum")}},
	} {
		b.Run(shape.name, func(b *testing.B) {
			b.SetBytes(benchmarkSize)
			benchmark(b, shape.body, generate(b, shape.name, shape.line, benchmarkSize))
		})
	}
	b.Run("tiny", func(b *testing.B) {
		benchmark(b, flow.MapReduce{Mapper: shell("cat"), Reducer: shell("cat")}, generate(b, "tiny", randomKeys, 10_000))
	})
}

func generate(b *testing.B, name string, line generator, size int) string {
	path := b.TempDir() + "/" + name
	file, err := os.Create(path)
	if err != nil {
		b.Fatal(err)
	}
	defer file.Close()
	data, random := make([]byte, 0, size+1<<20), rand.New(rand.NewPCG(1, 2))
	for i := 0; len(data) < size; i++ {
		data = line(data, i, random)
	}
	encoder, err := codec.Of(name).NewWriter(file)
	if err == nil {
		_, err = encoder.Write(data)
	}
	if err != nil || encoder.Close() != nil {
		b.Fatal("write the input: ", err)
	}
	return path
}

func cpuTime(who int) time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(who, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func benchmark(b *testing.B, body flow.MapReduce, path string) {
	r := newRig(b, b.TempDir(), body)
	object, err := r.store.Stat(context.Background(), path)
	r.must(err)
	r.files, r.slots, r.memory, r.job.Scratch = []task.File{{Object: object}}, 2, defaultMemory, r.job.Dir+"/scratch"
	engine, commands := cpuTime(syscall.RUSAGE_SELF), cpuTime(syscall.RUSAGE_CHILDREN)
	for b.Loop() {
		r.must(r.try())
		r.must(os.RemoveAll(r.job.Scratch))
	}
	b.ReportMetric((cpuTime(syscall.RUSAGE_SELF)-engine).Seconds()*1000/float64(b.N), "engine-ms/op")
	b.ReportMetric((cpuTime(syscall.RUSAGE_CHILDREN)-commands).Seconds()*1000/float64(b.N), "commands-ms/op")
}

func BenchmarkPlanMillionSplits(b *testing.B) {
	r := newRig(b, b.TempDir(), flow.MapReduce{Reducer: shell("sum"), Reducers: new(100)})
	r.files = make([]task.File, 1_000_000)
	for i := range r.files {
		r.files[i].Object = infra.Object{Path: fmt.Sprintf("s3://bucket/logs/2027/%04d/part-%05d.gz", i/1000, i), Size: 1 << 20, Version: fmt.Sprintf("%032x", i)}
	}
	b.ReportAllocs()
	for b.Loop() {
		plan, err := r.kind.Plan(context.Background(), &r.job, r.files, 64)
		r.must(err)
		_, err = plan.Encode()
		r.must(err)
	}
}
