package main

import (
	_ "embed"
	"fmt"
	"strconv"
	"strings"
	"time"
)

//go:embed Peer.java
var sparkSource string

// pipeline is a peer that syncs its output, as jobflow does.
func pipeline(name, script string, needs ...string) contender {
	return contender{name: name, role: peer, needs: needs, writes: true, before: `mkdir "$OUT"`, script: script + "\n" + `sync "$OUT"/* "$OUT"`}
}

func pipepart(block string) string {
	return `parallel --will-cite --pipepart -a "$IN/data" -j$CORES --block ` + block
}

// merge joins sorted files, through a last command if there is one.
func merge(order, files, last string) string {
	if last != "" {
		last = " | " + last
	}
	return "sort -m --batch-size=256 " + order + " " + files + last + ` > "$OUT/part"`
}

// pipelines run a command, whose output is sorted, on pieces of the input, and merge those.
// Which way is fastest depends on the data and its size.
func pipelines(each, order, last string) []contender {
	const pieces = `n=$(( CORES * 4 )); seq $n | xargs -P$CORES -I{} bash -c "split -n l/{}/$n \"\$IN/data\" | `
	var pipes []string
	for i := range cores() {
		pipes = append(pipes, fmt.Sprintf(`<(split -n l/%d/$CORES "$IN/data" | %s)`, i+1, each))
	}
	return []contender{
		pipeline("parallel", pipepart("-1")+" '"+each+" > tmp/{#}'\n"+merge(order, "tmp/*", last), "parallel"),
		pipeline("xargs", pieces+each+` > tmp/{}"`+"\n"+merge(order, "tmp/*", last)),
		pipeline("a pipe per core", merge(order, strings.Join(pipes, " "), last)),
	}
}

// counts are the peers of a word count, given what to do with each piece and with the whole.
func counts(each, whole string) []contender {
	return append(pipelines(each, "", reducer), pipeline("one pipe", `< "$IN/data" `+whole+` > "$OUT/part"`))
}

func sorts(order string) []contender {
	return append(pipelines("sort -S 1G --parallel=1 "+order, order, ""),
		pipeline("sort", `sort -S 2G --parallel=$CORES `+order+` "$IN/data" > "$OUT/part"`))
}

func spark(workload string, args ...string) contender {
	const home = `home=$(cat spark-home); `
	return contender{
		name: "Spark", role: peer, writes: true, ownOrder: true, needs: []string{"find_spark_home.py", "javac", "jar"},
		before: `[ -e peer.jar ] || { find_spark_home.py > spark-home; ` + home + `javac -proc:none -cp "$home/jars/*" -d classes Peer.java; jar cf peer.jar -C classes .; }`,
		script: home + `SPARK_HOME=$home SPARK_LOCAL_IP=127.0.0.1 SPARK_LOCAL_DIRS=$TMPDIR "$home/bin/spark-submit" --master "local[$CORES]" --driver-memory 4g \
	--conf spark.ui.enabled=false --conf spark.driver.host=127.0.0.1 --conf spark.driver.bindAddress=127.0.0.1 \
	--conf spark.serializer=org.apache.spark.serializer.KryoSerializer --driver-java-options -Dfile.encoding=UTF-8 \
	--class Peer peer.jar ` + workload + ` "$IN" "$OUT" ` + strings.Join(args, " ") + "\n" + `sync "$OUT"/* "$OUT"`,
	}
}

// printedSeconds is the figure of a contender that times itself.
func printedSeconds(o outcome) (time.Duration, error) {
	seconds, err := strconv.ParseFloat(strings.TrimSpace(string(o.stdout)), 64)
	return time.Duration(seconds * float64(time.Second)), err
}

// copyFloor first makes and removes a copy. Otherwise a virtual machine may have to fetch
// fresh pages from its host, which can make the floor slower than the contenders.
func copyFloor() contender {
	const script = `dd if="$IN/data" of=tmp/copy bs=1M conv=fsync status=none`
	return contender{name: "copy and sync", role: floor, before: script + "; rm tmp/copy", script: script}
}

func mapperFloor() contender { return cpuFloor("the mapper's CPU", mapper+` "$IN/data" >/dev/null`) }

// cpuFloor is a script's CPU time, spread evenly over the cores.
func cpuFloor(name, script string) contender {
	return contender{name: name, role: floor, script: script, figure: func(o outcome) (time.Duration, error) { return o.cpu / time.Duration(cores()), nil }}
}
