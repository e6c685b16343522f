package mapreduce

import (
	"context"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps"
	"github.com/jobflow/jobflow/steps/cache"
)

// reuse is what the plan of a step with `cache: true` knows of the cache.
type reuse struct {
	Keys cache.Keys `json:"keys"`
	// Splits counts those that need no mapper.
	Splits int `json:"splits,omitempty"`
	// Edition, if set, is the whole result, and the job only copies it.
	Edition string `json:"edition,omitempty"`

	// entries names each split's entry, and result the whole job's.
	entries []string
	result  string
}

func cacheOf(store infra.Store, job *steps.Job) cache.Cache {
	return cache.Cache{Store: store, Root: layout.Root(job.Root)}
}

func (r *reuse) name(step *flow.Step, splits []task.Split) {
	r.entries = make([]string, len(splits))
	for i, s := range splits {
		r.entries[i] = r.Keys.Split(s, i, mapperOf(step, s))
	}
	r.result = r.Keys.Result(r.entries)
}

// consult finds out what the cache holds for the job, and marks the splits that it supplies.
func (p *plan) consult(ctx context.Context, store infra.Store, job *steps.Job) error {
	keys, err := cacheOf(store, job).KeysOf(ctx, job, len(p.splits), p.reducers)
	if err != nil {
		return err
	}
	r, index := &reuse{Keys: keys}, cacheOf(store, job).Index(ctx, keys)
	r.name(&job.Step, p.splits)
	if p.reuse = r; !job.Wary {
		r.Edition = index.Newest(r.result, p.reducers)
	}
	for i, name := range r.entries {
		if index.Has(name) {
			p.relied = append(p.relied, name)
		}
		if p.splits[i].Cached = r.Edition != "" || index.Has(name); p.splits[i].Cached {
			r.Splits++
		}
	}
	for number := 0; r.Edition != "" && number < p.reducers; number++ {
		p.relied = append(p.relied, cache.Part(r.Edition, number))
	}
	return nil
}

// Reuse implements steps.Reuser.
func (p *plan) Reuse() (entries []string, unread []bool) {
	read := map[*task.File]bool{}
	for _, s := range p.splits {
		read[s.File] = read[s.File] || !s.Cached
	}
	for i := range p.files {
		unread = append(unread, !read[&p.files[i]])
	}
	return p.relied, unread
}

func (p *plan) copiesResult() bool { return p.reuse != nil && p.reuse.Edition != "" }

// keepPart has a reduce task leave its part in the cache. The first part's entry also
// holds what the mappers counted, since a job that copies the result has none.
func (p *plan) keepPart(work *task.Work, number int, mapped []*task.Output) {
	var stamp uint64
	var counters flow.Counters
	for _, output := range mapped {
		if stamp += output.Stamp; number == 0 {
			counters.Merge(output.Counters)
		}
	}
	if countersFit(counters) {
		work.Entries, work.Counters = []string{cache.Part(cache.Edition(p.reuse.result, stamp), number)}, counters
	}
}
