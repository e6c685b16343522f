package hadoop

import (
	"cmp"
	"slices"
	"strings"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/infra"
)

// Normalize gives the properties of every layer their current names, and sets the keys
// that properties stand for: staging.replication, staging.root, bootstrap.scheduler and
// each step's pool. A key that is written wins. The error is Check's flow.Problems.
func Normalize(f *flow.Flow) error {
	if problems := Check(f); len(problems) > 0 {
		return problems
	}
	top := flowLayers(f)
	r := reader{properties: top.known()}
	staging, scheduler := r.runSettings()
	f.Staging.Root = cmp.Or(f.Staging.Root, staging.Root)
	f.Staging.Replication = cmp.Or(f.Staging.Replication, staging.Replication)
	f.Bootstrap.Scheduler = cmp.Or(f.Bootstrap.Scheduler, scheduler)

	f.Bootstrap.Properties = withCurrentNames(f.Bootstrap.Properties)
	f.Properties = withCurrentNames(f.Properties)
	normalizeSteps(f, f.Steps, r.queue())
	return nil
}

// normalizeSteps passes a queue down until a group or step names its own pool or queue.
func normalizeSteps(f *flow.Flow, steps []flow.Step, outerQueue string) {
	for i := range steps {
		step := &steps[i]
		step.Properties = withCurrentNames(step.Properties)
		r := reader{properties: layers{}.with(step.Properties).known()}
		queue := cmp.Or(r.queue(), outerQueue)
		if step.Pool != "" {
			queue = ""
		}
		if queue != "" && len(step.Steps) == 0 {
			step.Pool = queue
			declarePool(f, queue)
		}
		normalizeSteps(f, step.Steps, queue)
	}
}

func declarePool(f *flow.Flow, name string) {
	if _, declared := f.Bootstrap.Pools[name]; declared || name == flow.DefaultPool {
		return
	}
	if f.Bootstrap.Pools == nil {
		f.Bootstrap.Pools = map[string]flow.Pool{}
	}
	f.Bootstrap.Pools[name] = flow.Pool{Weight: 1}
}

// queue returns the pool that the properties name. YARN's queues all lie under "root".
func (r *reader) queue() string {
	return strings.TrimPrefix(cmp.Or(r.trimmed(propQueue), r.trimmed("mapred.fairscheduler.pool")), "root.")
}

// isRunProperty reports whether a property counts only in the flow's own layers.
func isRunProperty(name string) bool {
	return slices.Contains([]string{propReplication, propStagingDir, propOldStagingDir, propScheduler, propOldScheduler}, name)
}

// runSettings reads the properties that concern a whole run.
func (r *reader) runSettings() (staging flow.Staging, scheduler flow.Scheduler) {
	switch copies := r.number(propReplication, 0, 1); {
	case copies == 1:
		staging.Replication = flow.TierOneZone
	case copies > 1:
		staging.Replication = flow.TierStandard
	}
	for _, name := range []string{propOldStagingDir, propStagingDir} {
		if !r.has(name) {
			continue
		}
		staging.Root = r.trimmed(name)
		if _, err := infra.Locate("/", staging.Root); err != nil {
			r.refuse(name, "%v", err)
		}
	}
	for _, name := range []string{propOldScheduler, propScheduler} {
		// The capacity scheduler is YARN's default, and serves one queue in order of arrival.
		switch r.class(name, "FairScheduler", "FifoScheduler", "JobQueueTaskScheduler", "CapacityScheduler", "CapacityTaskScheduler") {
		case "":
		case "FairScheduler":
			scheduler = flow.Fair
		default:
			scheduler = flow.FIFO
		}
	}
	return staging, scheduler
}
