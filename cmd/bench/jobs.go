package main

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"strings"
)

// The programs of the word counts. Appending "" keeps awk from comparing words as numbers.
const (
	mapWords   = `{ for (i = 1; i <= NF; i++) print $i "\t1" }`
	sumSorted  = `BEGIN { FS = "\t" } $1 "" != key { if (NR > 1) print key "\t" n; key = $1 ""; n = 0 } { n += $2 } END { if (NR) print key "\t" n }`
	sumInTable = `BEGIN { FS = "\t" } { n[$1] += $2 } END { for (key in n) print key "\t" n[key] }`

	mapper     = "awk -f map.awk"
	reducer    = "awk -f reduce.awk"
	sortWords  = mapper + " | sort -S 1G"
	countWords = mapper + " | sort -S 2G --parallel=$CORES | " + reducer
	// tabulate is the fastest way for a pipeline to sum what the mapper prints.
	tabulate = mapper + " | awk -f table.awk | sort"
	byKey    = "-k1,1"
)

// A job is a map-reduce workload.
type job struct {
	name                      string
	input                     dataset
	mapper, combiner, reducer string
	reducers                  int
	// keys holds more keys of the step, and order overrides byKey.
	keys, order string
	needs       []string
	// others are the floor and the peers.
	others []contender
	target target
}

func counting(name string, input dataset, combiner, reducer string, target target, others ...contender) job {
	return job{name: name, input: input, mapper: mapper, combiner: combiner, reducer: reducer, reducers: 2, target: target, others: others}
}

func sorting(name string, input dataset, target target, peers ...contender) job {
	return job{name: name, input: input, mapper: "cat", reducer: "cat", reducers: 2, target: target, others: append(peers, copyFloor())}
}

func baselineJobs(suffix string, s scale) (all []workload) {
	text := goSource().sized(s.of(181 * megabyte))
	bothPrograms := cpuFloor("the CPU of both programs", mapper+` "$IN/data" >/dev/null & `+reducer+` "$IN/sorted" >/dev/null; wait $!`)
	bothPrograms.input = text.with("awk '" + mapWords + "' data | sort -S 2G > sorted")
	for _, j := range []job{
		counting("count", text, "", reducer, faster(2), append(counts(sortWords, countWords), bothPrograms, spark("count"))...),
		counting("count-combiner", text, reducer, reducer, faster(1.7), append(counts(sortWords+" | "+reducer, countWords), bothPrograms)...),
		counting("count-sum", text, "", "sum", faster(2.5), append(counts(tabulate, tabulate), mapperFloor())...),
		sorting("sort", records().sized(s.of(500*megabyte)), faster(2), append(sorts(""), spark("sort"))...),
	} {
		j.name += suffix
		all = append(all, j.workload(runJob(), j.streaming(), onFleet(runJob(), 0), onFleet(j.streaming(), 0)))
	}
	return all
}

func shapes(s scale) (all []workload) {
	size, goal := s.of(200*megabyte), shapeTarget()
	data, text := records().sized(size), prose().sized(s.of(50*megabyte))

	numeric := sorting("numeric-secondary", readings().sized(size/2), goal, sorts("-s -k1,1 -k2,2n")...)
	numeric.order = "-k1,1 -k2,2n"
	numeric.keys = "key_fields: 2, partition_by: '-k1,1', sort_by: '" + numeric.order + "'"

	const intoParts = ` | split -C $(( $(wc -c < "$IN/data") / 200 + 100 )) -a 3 - "$OUT/part-"`
	wide := sorting("200-reducers", data, goal, pipeline("sort, split", `sort -S 2G --parallel=$CORES "$IN/data"`+intoParts))
	wide.reducers = 200

	const grep = "grep -F AB"
	filter := job{name: "filter", input: records().sized(s.of(500 * megabyte)), mapper: grep, keys: "ok_exit: [0, 1]", target: goal, others: []contender{
		pipeline("grep", grep+` "$IN/data" > "$OUT/part"`),
		pipeline("parallel", pipepart("-1")+` '`+grep+` > "$OUT/part-{#}"'`, "parallel"),
		cpuFloor("the mapper's CPU", grep+` "$IN/data" > tmp/found`),
	}}

	const everyFile = `find "$IN" -type f -print0 | xargs -0 `
	smallFiles := counting("small-files", text.with(intoFiles(s.of(20_000))), "", "sum", goal,
		pipeline("cat", everyFile+`cat | `+tabulate+` > "$OUT/part"`),
		pipeline("xargs", everyFile+`-P$CORES -n2000 bash -c 'cat "$@" | `+tabulate+` > tmp/$$' -; `+merge("", "tmp/*", reducer)),
		contender{name: "a mapper per file", role: floor, script: everyFile + `-P$CORES -n1 ` + mapper + ` >/dev/null`})

	for _, j := range []job{
		counting("prose", text, "", reducer, goal, append(counts(sortWords, countWords), mapperFloor())...),
		sorting("common-prefix", urls().sized(size), goal, sorts("")...),
		sorting("sorted-input", data.with("sort -S 2G -o data data"), goal, sorts("")...),
		sorting("hot-key", hotKey().sized(size), goal, sorts("-s "+byKey)...),
		numeric,
		sorting("long-lines", longLines().sized(size), goal, sorts("")...),
		compressed("gzip", text, goal), compressed("zstd", text, goal),
		filter, smallFiles, wide,
		// Three times jobflow's budget of 512 MiB, which the peer gets too.
		sorting("beyond-memory", records().sized(s.of(1600*megabyte)), goal.and(bounded()),
			pipeline("sort", `sort -S 512M --parallel=$CORES "$IN/data" > "$OUT/part"`)),
	} {
		subjects := []contender{runJob()}
		if j.mapper == "cat" {
			subjects = append(subjects, j.builtIn())
		}
		all = append(all, j.workload(subjects...))
	}
	return all
}

// builtIn is a sort with no process in it, as the peers' sorts have none.
func (j job) builtIn() contender {
	j.mapper, j.reducer = "", "identity"
	c := runFlow("built-in.yaml")
	c.name, c.writes, c.before = "built-in", true, writeFile("built-in.yaml", j.flow())
	return c
}

func intoFiles(n int) string { return fmt.Sprintf("split -n l/%d -d -a 6 data in-; rm data", n) }

func compressed(tool string, text dataset, goal target) job {
	eachFile := `printf '%s\0' "$IN"/* | xargs -0 -n1 -P$CORES bash -c '` + tool + ` -dc "$0" | `
	pack := intoFiles(16) + "; " + tool + " -q in-*; rm -f in-??????"
	j := counting(tool, text.with(pack), "", "sum", goal,
		pipeline("one pipe", tool+` -dc "$IN"/* | `+tabulate+` > "$OUT/part"`),
		pipeline("xargs", eachFile+tabulate+` > tmp/$$'; `+merge("", "tmp/*", reducer)),
		cpuFloor("the CPU of "+tool+" and the mapper", tool+` -dc "$IN"/* | `+mapper+` >/dev/null`))
	j.needs = []string{tool}
	return j
}

func hugeJobs(s scale) (all []workload) {
	for _, j := range []job{
		sorting("huge-sort", records().sized(s.of(5*gigabyte)), bounded()),
		sorting("huge-hot-key", hotKey().sized(s.of(5*gigabyte)), bounded()),
	} {
		all = append(all, j.workload(runJob()))
	}
	return all
}

// workload sets the job's own contenders against subjects.
func (j job) workload(subjects ...contender) workload {
	w := workload{name: j.name, target: j.target, permutes: j.mapper == "cat", contenders: slices.Concat(j.others, subjects)}
	w.files = map[string]string{"map.awk": mapWords, "reduce.awk": sumSorted, "table.awk": sumInTable, "Peer.java": sparkSource, "flow.yaml": j.flow()}
	if j.reducers > 0 {
		w.order = cmp.Or(j.order, byKey)
	}
	for i := range w.contenders {
		c := &w.contenders[i]
		if c.needs = slices.Concat(c.needs, j.needs); c.input.lines == nil {
			c.input = j.input
		}
	}
	return w
}

func (j job) flow() string {
	keys := []string{readsAndWrites}
	if j.mapper != "" {
		keys = append(keys, "mapper: "+j.mapper)
	}
	if j.combiner != "" {
		keys = append(keys, "combiner: "+j.combiner)
	}
	if j.reducers > 0 {
		keys = append(keys, fmt.Sprintf("reducer: %s, reducers: %d", j.reducer, j.reducers))
	}
	if j.mapper == mapper {
		keys = append(keys, "files: [map.awk, reduce.awk]")
	}
	if j.keys != "" {
		keys = append(keys, j.keys)
	}
	return flowOf("name: job, " + strings.Join(keys, ", "))
}

func runJob() contender {
	c := runFlow("flow.yaml")
	c.writes = true
	return c
}

func (j job) streaming() contender {
	c, args := contender{name: "streaming", writes: true}, ""
	if j.reducer == "sum" {
		// Hadoop's summing reducer wants the name of its function before each key.
		c.before = `sed 's/print /print "LongValueSum:" /' map.awk > aggregate.awk`
		args, j.reducer = "-files aggregate.awk#map.awk", "aggregate"
	} else if j.mapper == mapper {
		args = "-files map.awk,reduce.awk"
	}
	if j.combiner != "" {
		args += " -combiner '" + j.combiner + "'"
	}
	c.script = fmt.Sprintf(`"$JOBFLOW" streaming %s -input "$IN" -output "$OUT" -numReduceTasks %d -mapper '%s' -reducer '%s'`, args, j.reducers, j.mapper, j.reducer)
	return c
}

func cores() int { return runtime.NumCPU() }
