package mapreduce

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"slices"

	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/steps/split"
)

const (
	// longestSample is how much of a sampled sort key is kept.
	longestSample = 512
	// boundaryRoom is the part of a message that range boundaries may fill.
	boundaryRoom = 240 << 10
)

// sampleTasks shares out windows so that each task's keys fit in a message.
func sampleTasks(files []task.File, reducers int) (tasks [][]task.Window) {
	keys := split.MaxWindowKeys
	for _, window := range split.Windows(files, min(max(32, 8*reducers), 1024)) {
		if keys += window.Keys; keys > split.MaxWindowKeys {
			tasks, keys = append(tasks, nil), window.Keys
		}
		tasks[len(tasks)-1] = append(tasks[len(tasks)-1], window)
	}
	return tasks
}

// runSample maps each window and draws keys from the output. Nothing else of it counts.
func (e *execution) runSample(ctx context.Context) error {
	var splits []task.Split
	for _, window := range e.Work.Windows {
		splits = append(splits, window.Split)
	}
	for input, err := range e.open(ctx, splits) {
		if err != nil {
			return err
		}
		sample, err := e.sample(ctx, input, e.Work.Windows[len(e.output.Samples)])
		if err != nil {
			return withInput(err, input.Split)
		}
		e.output.Samples, e.output.Counters = append(e.output.Samples, sample), nil
		e.progress(int64(len(e.output.Samples)), int64(len(splits)))
	}
	return nil
}

func (e *execution) sample(ctx context.Context, input *split.Input, window task.Window) (task.Sample, error) {
	var size int64
	feed := func(to sink) (err error) {
		_, size, err = e.feedRecords(input, window.Length, to)
		return err
	}
	drawn := reservoir{size: window.Keys, random: rand.New(rand.NewPCG(uint64(window.Offset), uint64(window.File.Size)))}
	format := keyFormat(e.settings.MapOutput)
	var scratch []byte
	spec := e.mapper(window.Split, 0)
	spec.Log, spec.Status = nil, nil
	err := e.filter(ctx, spec, feed, func(lines []byte) error {
		for line := range bytes.Lines(lines) {
			key, _ := format.Cut(line[:len(line)-1])
			drawn.offer(e.order.SortKey(&scratch, key))
		}
		return nil
	})
	// A mapper may fail on a window and not on its split, as grep does. The map stage judges it.
	if failure, ok := errors.AsType[*task.Failure](err); ok && failure.Class == task.Program {
		return task.Sample{}, nil
	}
	if err != nil || size == 0 || drawn.offered == 0 {
		return task.Sample{}, err
	}
	records := float64(drawn.offered) * float64(window.Share) / float64(size)
	return task.Sample{Keys: drawn.keys, Weight: records / float64(len(drawn.keys))}, nil
}

// reservoir keeps a uniform sample of the keys that it is offered.
type reservoir struct {
	size    int
	random  *rand.Rand
	offered int64
	keys    [][]byte
}

func (r *reservoir) offer(key []byte) {
	key = key[:min(len(key), longestSample)]
	if r.offered++; len(r.keys) < r.size {
		r.keys = append(r.keys, bytes.Clone(key))
	} else if i := r.random.Int64N(r.offered); i < int64(r.size) {
		r.keys[i] = append(r.keys[i][:0], key...)
	}
}

// boundaries cuts the sampled keys into ranges of about equal weight.
func boundaries(sampled []*task.Output, reducers int) (cuts [][]byte) {
	type weighted struct {
		key    []byte
		weight float64
	}
	var keys []weighted
	var total, passed float64
	for _, output := range sampled {
		for _, sample := range output.Samples {
			for _, key := range sample.Keys {
				keys, total = append(keys, weighted{key, sample.Weight}), total+sample.Weight
			}
		}
	}
	slices.SortStableFunc(keys, func(a, b weighted) int { return bytes.Compare(a.key, b.key) })
	// Each range takes an equal share of what is left, so a frequent key leaves no part empty.
	due := total / float64(reducers)
	for i, k := range keys {
		if len(cuts) < reducers-1 && i > 0 && passed+k.weight/2 > due && !bytes.Equal(k.key, keys[i-1].key) {
			cuts = append(cuts, k.key[:min(len(k.key), boundaryRoom/reducers)])
			due = passed + (total-passed)/float64(reducers-len(cuts))
		}
		passed += k.weight
	}
	return cuts
}
