package cluster

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/jobflow/jobflow/flow"
)

const (
	// maxActions leaves one of EMR's 16 bootstrap actions to jobflow.
	maxActions     = 15
	archiveRefusal = "Hadoop unpacks an archive by its name, which must end in .zip, .jar, .tar, .tar.gz or .tgz"
)

// Check is a flow.Check. It refuses what EMR cannot do as the other engines would.
func Check(f *flow.Flow) flow.Problems {
	var problems flow.Problems
	refuse := func(message string, path ...string) {
		problems = append(problems, flow.Problem{Path: path, Message: message})
	}
	if len(f.Secrets) > 0 {
		refuse("secrets cannot reach EMR's tasks without being stored: let the tasks read them from AWS Secrets Manager (command steps keep this process's environment)", "secrets")
	}
	if !hasIdlePolicy(f.EMR.Release) {
		refuse(fmt.Sprintf("%s cannot end an idle cluster by itself: use emr-6.1.0 or later", f.EMR.Release), "emr", "release")
	}
	bootstrap, joined := f.Bootstrap, f.EMR.Cluster != ""
	switch count := len(bootstrap.Actions); {
	case count > 0 && joined:
		refuse("bootstrap actions run only when a cluster starts: remove them, or emr.cluster", "bootstrap", "actions")
	case count > maxActions:
		refuse(fmt.Sprintf("EMR has room for %d bootstrap actions, not %d: join some into one script", maxActions, count), "bootstrap", "actions")
	}
	if bootstrap.Scheduler == flow.Fair && joined {
		refuse("a running cluster keeps its own scheduler: remove this key, and pools will name that cluster's queues", "bootstrap", "scheduler")
	}
	for _, name := range slices.Sorted(maps.Keys(bootstrap.Pools)) {
		switch fair := bootstrap.Scheduler == flow.Fair; {
		case fair && (name == "root" || strings.Contains(name, ".")):
			refuse(fmt.Sprintf("to YARN the pool name %q would be a tree of queues: rename it", name), "bootstrap", "pools", name)
		case !fair && bootstrap.Pools[name].Max > 0:
			refuse("on EMR a pool's max needs scheduler: fair, on a cluster that jobflow starts", "bootstrap", "pools", name, "max")
		}
	}
	if slices.ContainsFunc(f.Steps, usesCluster) {
		problems = append(problems, archiveProblems(f.Archives, nil)...)
	}
	return append(problems, stepsProblems(f.Steps, nil)...)
}

func hasIdlePolicy(release string) bool {
	var major, minor int
	if _, err := fmt.Sscanf(release, "emr-%d.%d", &major, &minor); err != nil {
		return true // The default has, and EMR judges any other label.
	}
	return major > 6 || major == 6 && minor >= 1 || major == 5 && minor >= 30
}

func usesCluster(step flow.Step) bool {
	return step.MapReduce != nil || step.Jar != nil || step.Spark != nil || slices.ContainsFunc(step.Steps, usesCluster)
}

func stepsProblems(steps []flow.Step, parent []string) flow.Problems {
	var problems flow.Problems
	for i := range steps {
		if usesCluster(steps[i]) {
			path := slices.Concat(parent, []string{"steps", strconv.Itoa(i)})
			problems = slices.Concat(problems, stepProblems(&steps[i], path), stepsProblems(steps[i].Steps, path))
		}
	}
	return problems
}

func stepProblems(step *flow.Step, path []string) flow.Problems {
	problems := archiveProblems(step.Archives, path)
	refuse := func(key, message string) {
		problems = append(problems, flow.Problem{Path: slices.Concat(path, []string{key}), Message: message})
	}
	if step.Fleet != "" {
		refuse("fleet", "on EMR this step runs on the cluster, not on a fleet: remove the key")
	}
	if step.MapReduce != nil && step.MapReduce.PartitionBy == flow.PartitionByRange {
		refuse("partition_by", "Hadoop Streaming cannot sample keys for partition_by: range: use one reducer, or another engine")
	}
	return problems
}

func archiveProblems(archives, path []string) flow.Problems {
	var problems flow.Problems
	for i, entry := range archives {
		// Any other name may be a folder or an expression, and is judged once it is staged.
		source, _, _ := strings.Cut(entry, "#")
		if slices.ContainsFunc([]string{".bz2", ".tbz2", ".zst", ".tzst"}, func(suffix string) bool { return strings.HasSuffix(source, suffix) }) {
			problems = append(problems, flow.Problem{Path: slices.Concat(path, []string{"archives", strconv.Itoa(i)}), Message: source + ": " + archiveRefusal})
		}
	}
	return problems
}
