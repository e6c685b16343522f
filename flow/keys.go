package flow

import (
	"slices"
	"strings"
	"sync"
)

// flowShape describes a whole flow file.
var flowShape = sync.OnceValue(func() shape[Flow] {
	s := object(slices.Concat(
		[]key[Flow]{
			field("name", title(), func(f *Flow) *string { return &f.Name }, "The flow's name, any one line of text; by default the file's."),
			field("params", mapOf(name(), paramDefault()), func(f *Flow) *map[string]*string { return &f.Params },
				"Parameters and their defaults; null means required. Tasks see $JOBFLOW_PARAM_NAME."),
			field("secrets", oneOrMore(variableName()), func(f *Flow) *[]string { return &f.Secrets },
				"Variables that tasks take from the process that runs them. They are never stored, and are masked in logs."),
		},
		inline(resourceKeys(), func(f *Flow) *Resources { return &f.Resources }),
		[]key[Flow]{
			field("staging", stagingShape(), func(f *Flow) *Staging { return &f.Staging }, "Where runs keep their state and artifacts."),
			field("bootstrap", bootstrapShape(), func(f *Flow) *Bootstrap { return &f.Bootstrap }, "What is set up before any step runs."),
			field("weight", weight(), func(f *Flow) *float64 { return &f.Weight }, "A run's share of a fleet, beside other runs; 1 by default."),
			field("schedule", scheduleShape(), func(f *Flow) **Schedule { return &f.Schedule }, "When jobflow serve starts the flow."),
			field("notify", notifyShape(), func(f *Flow) **Notify { return &f.Notify }, "A webhook that hears how each run ended."),
			field("emr", emrShape(), func(f *Flow) *EMR { return &f.EMR }, "The cluster for --engine emr."),
			required(field("steps", stepsShape(), func(f *Flow) *[]Step { return &f.Steps }, "The list of steps to run.")),
		})...)
	// Keys that start with x- hold anchors.
	read := s.read
	s.read = func(r *reader, n *node, f *Flow) {
		n.entries = slices.DeleteFunc(n.entries, func(e entry) bool { return strings.HasPrefix(e.key.text, "x-") })
		read(r, n, f)
	}
	s.schema.Patterns = map[string]schema{"^x-": {Description: "Ignored: a place for YAML anchors."}}
	return s
})

func resourceKeys() []key[Resources] {
	return []key[Resources]{
		field("env", mapOf(variableName(), verbatim()), func(r *Resources) *map[string]string { return &r.Env },
			"Environment variables for commands."),
		field("files", oneOrMore(template()), func(r *Resources) *[]string { return &r.Files },
			"Files and folders to put in each task's folder, as PATH or PATH#ALIAS."),
		field("archives", oneOrMore(template()), func(r *Resources) *[]string { return &r.Archives },
			"Archives to unpack in each task's folder, as PATH or PATH#ALIAS."),
		field("libjars", oneOrMore(template()), func(r *Resources) *[]string { return &r.Libjars }, "Jars to put on each task's class path."),
		field("properties", mapOf(text(), verbatim()), func(r *Resources) *map[string]string { return &r.Properties },
			"Hadoop properties, by old or new name."),
	}
}

func stagingShape() shape[Staging] {
	return object(
		field("root", text(), func(s *Staging) *string { return &s.Root }, "A folder or s3://bucket/prefix. --root and JOBFLOW_ROOT override it."),
		field("replication", replication(), func(s *Staging) *Tier { return &s.Replication },
			"How widely artifacts are copied: a tier, or Hadoop's number (1 is one-zone, more is standard)."),
		field("replicas", oneOrMore(text()), func(s *Staging) *[]string { return &s.Replicas }, "The other roots of multi-region replication."),
	)
}

func bootstrapShape() shape[Bootstrap] {
	pool := object(
		field("weight", weight(), func(p *Pool) *float64 { return &p.Weight }, "The pool's share beside the others; 1 by default."),
		field("min", atLeast(0), func(p *Pool) *int { return &p.Min }, "Slots that the pool gets first."),
		field("max", atLeast(1), func(p *Pool) *int { return &p.Max }, "The most tasks that the pool runs at once."),
	)
	action := object(
		required(field("name", text(), func(a *Action) *string { return &a.Name }, "The action's name in logs and errors.")),
		required(field("run", command(), func(a *Action) *Command { return &a.Run }, "The command.")),
	)
	return object(
		field("scheduler", choice(FIFO, Fair), func(b *Bootstrap) *Scheduler { return &b.Scheduler }, "How a run's jobs share its slots; fifo by default."),
		field("pools", mapOf(poolName(), pool), func(b *Bootstrap) *map[string]Pool { return &b.Pools }, "The scheduler's pools, by name."),
		field("properties", mapOf(text(), fixed(verbatim())), func(b *Bootstrap) *map[string]string { return &b.Properties },
			"The default Hadoop properties of every job."),
		field("actions", listOf(action), func(b *Bootstrap) *[]Action { return &b.Actions },
			"Commands that each host runs once, in order, before the flow's first task there."),
	)
}

func scheduleShape() shape[*Schedule] {
	return pointerTo(shorthand(
		required(field("cron", text(), func(s *Schedule) *string { return &s.Cron }, "Five cron fields, a name such as @daily, or @every 30s.")),
		field("timezone", text(), func(s *Schedule) *string { return &s.Timezone }, "An IANA zone such as Europe/Paris; UTC by default."),
		field("catchup", choice(CatchupNone, CatchupLatest, CatchupAll), func(s *Schedule) *Catchup { return &s.Catchup },
			"Which missed ticks still run; by default all if the steps use run.time, else latest."),
		field("overlap", choice(OverlapQueue, OverlapSkip, OverlapAllow), func(s *Schedule) *Overlap { return &s.Overlap },
			"What a tick does while an earlier one still runs; queue by default."),
	))
}

func notifyShape() shape[*Notify] {
	return pointerTo(object(
		required(field("webhook_secret", variableName(), func(n *Notify) *string { return &n.WebhookSecret },
			"The environment variable that holds the webhook's URL.")),
		field("on", oneOrMore(choice(Succeeded, Failed, Cancelled)), func(n *Notify) *[]State { return &n.On }, "The endings to report; failed by default."),
	))
}

func emrShape() shape[EMR] {
	return object(
		field("cluster", text(), func(e *EMR) *string { return &e.Cluster }, "The id of a running cluster to join, in place of starting one."),
		field("release", text(), func(e *EMR) *string { return &e.Release }, "The release label, such as emr-7.10.0."),
		field("instance_type", text(), func(e *EMR) *string { return &e.InstanceType }, "The EC2 instance type."),
		field("instances", atLeast(1), func(e *EMR) *int { return &e.Instances }, "The number of machines."),
		field("spot", boolean(), func(e *EMR) *bool { return &e.Spot }, "Use spot instances."),
		field("subnet", text(), func(e *EMR) *string { return &e.Subnet }, "The subnet to start the cluster in."),
		field("service_role", text(), func(e *EMR) *string { return &e.ServiceRole }, "EMR's role; EMR_DefaultRole by default."),
		field("instance_role", text(), func(e *EMR) *string { return &e.InstanceRole }, "The machines' role; EMR_EC2_DefaultRole by default."),
	)
}
