package flow

import (
	"slices"
	"sync"
	"time"
)

// stepShapes describes a step and a list of steps, each of which holds the other.
var stepShapes = sync.OnceValues(func() (shape[Step], shape[[]Step]) {
	var step shape[Step]
	list := notEmpty(listOf(shape[Step]{
		read: func(r *reader, n *node, s *Step) {
			step.read(r, n, s)
			if s.hasInputMapper() && len(s.bodies()) == 0 {
				s.MapReduce = &MapReduce{}
			}
		},
		write:  func(s *Step) *node { return step.write(s) },
		schema: schema{Ref: "#/definitions/step"},
	}), "step")
	step = object(slices.Concat(
		[]key[Step]{required(field("name", name(), func(s *Step) *string { return &s.Name }, "A name that no sibling step has."))},
		controlKeys(),
		dataKeys(),
		inline(resourceKeys(), func(s *Step) *Resources { return &s.Resources }),
		mapReduceOfStep(mapReduceKeys()),
		programKeys(),
		taskKeys(),
		[]key[Step]{field("steps", list, func(s *Step) *[]Step { return &s.Steps },
			"A group: its first step reads the group's input, and its last supplies the output.")},
	)...)
	return step, list
})

func stepsShape() shape[[]Step] {
	_, list := stepShapes()
	return list
}

func controlKeys() []key[Step] {
	itself := func(s *Step) *Step { return s }
	loop := object(
		field("until", expression(), func(l *Loop) *string { return &l.Until }, "Stop after the round in which this is true."),
		required(field("max", atLeast(1), func(l *Loop) *int { return &l.Max }, "The number of rounds; with until, the most before the step fails.")),
		field("from", template(), func(l *Loop) *string { return &l.From }, "loop.previous in round 1. With it, every round reads the same input."),
	)
	each := shorthand(
		field("items", itemSource(), func(f *fanOut) *Each { return &f.Each }, "A list, or an expression that gives one."),
		field("range", template(), func(f *fanOut) *string { return &f.Range }, "The items are 1 to this number."),
		field("glob", template(), func(f *fanOut) *string { return &f.Glob }, "The items are the paths that match."),
		field("lines", template(), func(f *fanOut) *string { return &f.Lines }, "The items are the lines of this file."),
		field("concurrency", atLeast(1), func(f *fanOut) *int { return &f.concurrency }, "The most items that run at once."),
	)
	return []key[Step]{
		field("needs", needs(), func(s *Step) *[]string { return &s.Needs }, "The siblings to wait for; by default the step before. [] starts at once."),
		field("if", expression(), func(s *Step) *string { return &s.If }, "The step is skipped when this expression is false."),
		field("schedule", scheduleShape(), func(s *Step) **Schedule { return &s.Schedule }, "When jobflow serve starts this top-level step."),
		field("each", eachOfStep(each), itself, "Run the body once for each item, concurrently."),
		field("concurrency", concurrencyOfStep(), itself, "The most items of each that run at once."),
		field("loop", pointerTo(loop), func(s *Step) **Loop { return &s.Loop }, "Repeat the body; each round reads the last one's output."),
	}
}

func dataKeys() []key[Step] {
	input := shorthand(
		required(field("path", template(), func(in *Input) *string { return &in.Path }, "A file, folder or glob.")),
		field("mapper", command(), func(in *Input) *Command { return &in.Mapper }, "The mapper for this input alone."),
	)
	return []key[Step]{
		field("input", notEmpty(oneOrMore(input), "path"), func(s *Step) *[]Input { return &s.Input }, "The files, folders and globs to read."),
		field("exclude", oneOrMore(template()), func(s *Step) *[]string { return &s.Exclude }, "Globs of input files to leave out."),
		field("require_success", boolean(), func(s *Step) *bool { return &s.RequireSuccess }, "Each input folder must hold _SUCCESS."),
		field("wait", duration(), func(s *Step) *time.Duration { return &s.Wait }, "How long to wait for late inputs."),
		field("output", template(), func(s *Step) *string { return &s.Output }, "The folder to write; by default one in the run's scratch space."),
		field("if_exists", choice(IfExistsFail, IfExistsOverwrite, IfExistsSkip), func(s *Step) *IfExists { return &s.IfExists },
			"What to do when the output is already there; fail by default."),
	}
}

func mapReduceKeys() []key[MapReduce] {
	split := object(
		field("min", size(), func(s *Split) *int64 { return &s.Min }, "The smallest split."),
		field("max", size(), func(s *Split) *int64 { return &s.Max }, "The largest split."),
		field("block", size(), func(s *Split) *int64 { return &s.Block }, "The block size in max(min, min(max, block))."),
		field("lines", atLeast(1), func(s *Split) *int { return &s.Lines }, "Give each mapper this many lines, in place of a size."),
	)
	return []key[MapReduce]{
		field("mapper", command(), func(m *MapReduce) *Command { return &m.Mapper }, "The map command; by default records pass through."),
		field("combiner", command(), func(m *MapReduce) *Command { return &m.Combiner }, "A reducer that runs on each mapper's output."),
		field("reducer", command(), func(m *MapReduce) *Command { return &m.Reducer }, "The reduce command, or identity, sum, count or aggregate."),
		field("reducers", pointerTo(reducerCount()), func(m *MapReduce) **int { return &m.Reducers },
			"The number of reduce tasks, or auto; by default 1 with a reducer, else 0."),
		field("split", split, func(m *MapReduce) *Split { return &m.Split }, "How input files are cut."),
		field("key_fields", atLeast(1), func(m *MapReduce) *int { return &m.KeyFields }, "How many tab-separated fields make the key; 1 by default."),
		field("sort_by", text(), func(m *MapReduce) *string { return &m.SortBy }, "-k options that order keys; by default their bytes do."),
		field("partition_by", text(), func(m *MapReduce) *string { return &m.PartitionBy },
			"-k options that pick the reducer, or range for parts that are in order as a whole."),
		field("compress", choice("gzip", "bzip2", "deflate", "zstd"), func(m *MapReduce) *string { return &m.Compress }, "How to compress the output."),
		field("cache", boolean(), func(m *MapReduce) *bool { return &m.Cache }, "Reuse the map output of splits that have not changed."),
	}
}

func programKeys() []key[Step] {
	jar := shorthand(
		required(field("path", template(), func(j *Jar) *string { return &j.Path }, "The jar.")),
		field("class", template(), func(j *Jar) *string { return &j.Class }, "The main class; by default the manifest's."),
		field("args", oneOrMore(verbatim()), func(j *Jar) *[]string { return &j.Args }, "The program's arguments."),
	)
	spark := shorthand(
		required(field("app", template(), func(s *Spark) *string { return &s.App }, "The application's jar or Python file.")),
		field("class", template(), func(s *Spark) *string { return &s.Class }, "The main class."),
		field("args", oneOrMore(verbatim()), func(s *Spark) *[]string { return &s.Args }, "The application's arguments."),
		field("conf", mapOf(text(), verbatim()), func(s *Spark) *map[string]string { return &s.Conf }, "Spark properties."),
	)
	return []key[Step]{
		field("run", command(), func(s *Step) *Command { return &s.Run }, "A command: a string for bash -eo pipefail, or a list to run with no shell."),
		field("jar", pointerTo(jar), func(s *Step) **Jar { return &s.Jar }, "A Hadoop jar to run."),
		field("spark", pointerTo(spark), func(s *Step) **Spark { return &s.Spark }, "A Spark application to run."),
	}
}

func taskKeys() []key[Step] {
	return []key[Step]{
		field("ok_exit", oneOrMore(wholeNumber(0, 255)), func(s *Step) *[]int { return &s.OKExit }, "The exit codes that count as success; 0 by default."),
		field("attempts", atLeast(1), func(s *Step) *int { return &s.Attempts }, "Attempts for each task; by default 4 for map-reduce, else 1."),
		field("timeout", duration(), func(s *Step) *time.Duration { return &s.Timeout }, "A limit on the step's time."),
		field("on_failure", choice(OnFailureCancel, OnFailureTerminate, OnFailureContinue), func(s *Step) *OnFailure { return &s.OnFailure },
			"What the step's failure does to the rest of the run; cancel by default."),
		field("pool", poolName(), func(s *Step) *string { return &s.Pool }, "The scheduler pool, from bootstrap.pools."),
		field("fleet", identifier("_-", maxFleetLength), func(s *Step) *string { return &s.Fleet }, "The fleet whose workers take the tasks."),
	}
}
