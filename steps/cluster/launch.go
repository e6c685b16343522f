package cluster

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/expr"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps"
	"github.com/jobflow/jobflow/steps/hadoop"
)

const (
	defaultRelease      = "emr-7.10.0"
	defaultInstanceType = "m5.xlarge"
	defaultInstances    = 3
	// idleSeconds is how long a cluster outlives a coordinator that was killed.
	idleSeconds = 30 * 60
	// concurrentSteps is what the default primary machine has the memory for: each is a Java client.
	concurrentSteps = 10
	// slotMegabytes is a map task's container on the default machines. A slot is that and one core.
	slotMegabytes = 3072
	fairScheduler = "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler"
)

// clusterName is unique to the run. It leaves out the flow's name, which a resume may change.
func (e *Engine) clusterName() string { return "jobflow " + e.config.Run }

func (e *Engine) clusterRequest() RunJobFlow {
	f := e.config.Flow
	request := RunJobFlow{
		Name:                 e.clusterName(),
		ReleaseLabel:         cmp.Or(f.EMR.Release, defaultRelease),
		LogURI:               infra.Join(e.folder(), "logs") + "/",
		ServiceRole:          cmp.Or(f.EMR.ServiceRole, "EMR_DefaultRole"),
		JobFlowRole:          cmp.Or(f.EMR.InstanceRole, "EMR_EC2_DefaultRole"),
		Applications:         []Application{{"Hadoop"}, {"Spark"}}, // An added step may need either.
		Instances:            Instances{instanceGroups(f.EMR), true, f.EMR.Subnet},
		StepConcurrencyLevel: concurrentSteps,
		Configurations:       e.configurations(),
		Tags:                 []Tag{{"for-use-with-amazon-emr-managed-policies", "true"}, {"jobflow:run", e.config.Run}},
	}
	request.AutoTerminationPolicy.IdleTimeout = idleSeconds
	for i, action := range e.actions() {
		entry := BootstrapAction{Name: shorten(action.Name, "")}
		entry.ScriptBootstrapAction.Path = e.actionPath(i)
		request.BootstrapActions = append(request.BootstrapActions, entry)
	}
	return request
}

// instanceGroups keeps the primary machine and one for HDFS on demand, since losing
// either ends the cluster or its jobs.
func instanceGroups(settings flow.EMR) []InstanceGroup {
	kind := cmp.Or(settings.InstanceType, defaultInstanceType)
	workers := cmp.Or(settings.Instances, defaultInstances) - 1
	core := workers
	if settings.Spot {
		core = min(workers, 1)
	}
	groups := []InstanceGroup{{"MASTER", kind, "ON_DEMAND", 1}, {"CORE", kind, "ON_DEMAND", core}, {"TASK", kind, "SPOT", workers - core}}
	return slices.DeleteFunc(groups, func(g InstanceGroup) bool { return g.InstanceCount == 0 })
}

// configurations sorts the bootstrap's properties into the cluster's files. Each job is given them too.
func (e *Engine) configurations() []Configuration {
	bootstrap := e.config.Flow.Bootstrap
	properties := hadoop.ForCluster(bootstrap.Properties, "")
	if bootstrap.Scheduler == flow.Fair {
		properties["yarn.resourcemanager.scheduler.class"] = fairScheduler
		properties["yarn.scheduler.fair.allocation.file"] = e.allocationFile()
		properties["yarn.scheduler.fair.user-as-default-queue"] = "false"
	}
	files := map[string]map[string]string{}
	for name, value := range properties {
		if file := classification(name); file != "" && !expr.IsTemplate(value) {
			if files[file] == nil {
				files[file] = map[string]string{}
			}
			files[file][name] = value
		}
	}
	var configurations []Configuration
	for _, file := range slices.Sorted(maps.Keys(files)) {
		configurations = append(configurations, Configuration{file, files[file]})
	}
	return configurations
}

// classification returns "" for a property that only jobs read.
func classification(property string) string {
	switch prefix, _, _ := strings.Cut(property, "."); {
	case property == "fs.defaultFS":
		return ""
	case prefix == "mapreduce" || strings.HasPrefix(property, "yarn.app.mapreduce."):
		return "mapred-site"
	case prefix == "yarn":
		return "yarn-site"
	case prefix == "dfs":
		return "hdfs-site"
	case prefix == "spark":
		return "spark-defaults"
	case prefix == "fs" || prefix == "io" || prefix == "hadoop":
		return "core-site"
	}
	return ""
}

func (e *Engine) allocationFile() string { return "/var/tmp/jobflow-" + e.config.Run + "-pools.xml" }

// allocations describes pools to the fair scheduler. Their names hold nothing that XML minds.
func allocations(pools map[string]flow.Pool) string {
	var file strings.Builder
	file.WriteString("<?xml version=\"1.0\"?>\n<allocations>\n  <defaultQueueSchedulingPolicy>drf</defaultQueueSchedulingPolicy>\n")
	for _, name := range slices.Sorted(maps.Keys(pools)) {
		pool := pools[name]
		fmt.Fprintf(&file, "  <queue name=%q>\n    <weight>%s</weight>\n", name, strconv.FormatFloat(cmp.Or(pool.Weight, 1), 'f', -1, 64))
		if pool.Min > 0 {
			fmt.Fprintf(&file, "    <minResources>%d mb, %d vcores</minResources>\n", pool.Min*slotMegabytes, pool.Min)
		}
		if pool.Max > 0 {
			// Only cores are capped, with one more for the job's application master.
			fmt.Fprintf(&file, "    <maxResources>%d mb, %d vcores</maxResources>\n", 1<<30, pool.Max+1)
		}
		file.WriteString("  </queue>\n")
	}
	return file.String() + "</allocations>\n"
}

// actions returns the flow's actions, after one of jobflow's own that lays out files.
func (e *Engine) actions() []flow.Action {
	bootstrap := e.config.Flow.Bootstrap
	if len(bootstrap.Actions) == 0 && bootstrap.Scheduler != flow.Fair {
		return nil
	}
	actions := slices.Concat([]flow.Action{{Name: "jobflow files", Run: flow.Command{Shell: ":"}}}, bootstrap.Actions)
	for i := range actions {
		actions[i].Name = cmp.Or(actions[i].Name, strconv.Itoa(i))
	}
	return actions
}

func (e *Engine) actionPath(position int) string {
	return infra.Join(e.folder(), fmt.Sprintf("bootstrap-%d.sh", position))
}

func (e *Engine) bootstrapReportPath() string { return infra.Join(e.folder(), "bootstrap-report") }

func (e *Engine) storeBootstrap(ctx context.Context) (err error) {
	actions, settings := e.actions(), e.config.Flow.Bootstrap
	var staged steps.Bootstrap
	if len(settings.Actions) > 0 {
		if staged, err = e.config.Bootstrap(ctx); err != nil {
			return err
		}
	}
	artifacts, err := shipAll(staged.Artifacts)
	if err != nil {
		return err
	}
	files := map[string][]byte{}
	for i, action := range actions {
		script := actionScript{Name: strconv.Quote(action.Name), Report: e.bootstrapReportPath(), Run: e.config.Run, Env: staged.Env}
		if i > 0 {
			action = staged.Actions[i-1] // Its expressions are filled in.
		} else if script.Artifacts = artifacts; settings.Scheduler == flow.Fair {
			script.Allocations, script.AllocationFile = allocations(settings.Pools), e.allocationFile()
		}
		script.Line = shellLine(action.Run, artifacts)
		if files[e.actionPath(i)], err = render("action.sh", script); err != nil {
			return err
		}
	}
	// An earlier cluster's report must not explain this one's end.
	if err := e.store.Delete(ctx, infra.Object{Path: e.bootstrapReportPath()}); err != nil {
		return err
	}
	return e.storeFiles(ctx, files, nil)
}
