package flow

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/jobflow/jobflow/flow/schedule"
	"github.com/jobflow/jobflow/flow/timetext"
)

// Validate makes Parse's checks on a flow that was built or changed in Go. Its
// error is Problems, each with the path of its key.
func (f *Flow) Validate(checks ...Check) error {
	// Reading the flow back applies the rules of each key.
	doc := &document{root: flowShape().write(f)}
	flowShape().read(&reader{report: &doc.report}, doc.root, &Flow{})
	if f.Name == "" {
		doc.add(0, 0, []string{"name"}, "the flow needs a name")
	}
	for _, fault := range f.faults(checks) {
		doc.place(fault)
	}
	return doc.err()
}

// validator finds the faults that involve more than one key.
type validator struct {
	flow   *Flow
	faults []fault
	steps  int
}

func (f *Flow) faults(checks []Check) []fault {
	v := &validator{flow: f}
	v.checkParams()
	v.checkSecrets(f.Env, nil)
	v.checkStaging()
	v.checkBootstrap()
	v.checkSchedule(f.Schedule, []string{"schedule"})
	v.checkEMR()
	v.checkSites(f.sites(), nil)
	v.checkSteps(f.Steps, nil)
	for _, check := range checks {
		for _, problem := range check(f) {
			v.faults = append(v.faults, fault{Problem: problem})
		}
	}
	return v.faults
}

func (v *validator) full() bool { return len(v.faults) >= maxProblems }

func (v *validator) fail(path []string, format string, args ...any) {
	v.faults = append(v.faults, fault{Problem: Problem{Path: path, Message: fmt.Sprintf(format, args...)}})
}

func (v *validator) checkParams() {
	owners := map[string]string{}
	for _, name := range sortedKeys(v.flow.Params) {
		variable := ParamVariable(name)
		if other, taken := owners[variable]; taken {
			v.fail([]string{"params", name}, "the params %q and %q would both be $%s; rename one", other, name, variable)
		}
		owners[variable] = name
	}
}

func (v *validator) checkSecrets(env map[string]string, path []string) {
	if len(env) == 0 {
		return
	}
	for _, secret := range v.flow.Secrets {
		if _, ok := env[secret]; ok {
			v.fail(under(path, "env", secret), "%s is a secret, which comes from the process that runs the task; remove it from env", secret)
		}
	}
}

func (v *validator) checkStaging() {
	staging := v.flow.Staging
	switch multiRegion := staging.Replication == TierMultiRegion; {
	case multiRegion && len(staging.Replicas) == 0:
		v.fail([]string{"staging", "replication"}, "multi-region needs replicas: the roots in other regions to copy to")
	case !multiRegion && len(staging.Replicas) > 0:
		v.fail([]string{"staging", "replicas"}, "replicas are used only with replication: multi-region")
	}
	for i, replica := range staging.Replicas {
		if strings.TrimRight(replica, "/") == strings.TrimRight(staging.Root, "/") {
			v.fail([]string{"staging", "replicas", strconv.Itoa(i)}, "a replica must be another place than the root")
		}
	}
}

func (v *validator) checkBootstrap() {
	bootstrap := v.flow.Bootstrap
	for _, name := range sortedKeys(bootstrap.Pools) {
		if pool := bootstrap.Pools[name]; pool.Max > 0 && pool.Min > pool.Max {
			v.fail([]string{"bootstrap", "pools", name, "min"}, "the pool's min (%d) is above its max (%d)", pool.Min, pool.Max)
		}
	}
	named := map[string]bool{}
	for i, action := range bootstrap.Actions {
		path := []string{"bootstrap", "actions", strconv.Itoa(i)}
		if named[action.Name] && action.Name != "" {
			v.fail(under(path, "name"), "another action is named %q", action.Name)
		}
		named[action.Name] = true
		v.checkCommand(action.Run, under(path, "run"))
		var arguments sites
		if arguments.list(action.Run.Args, under(path, "run")...); len(arguments) > 0 {
			v.fail(arguments[0].path, "${{ }} does not work in a bootstrap action; put the value in the flow's env, which actions see")
		}
	}
}

func (v *validator) checkCommand(c Command, path []string) {
	if c.Shell != "" && len(c.Args) > 0 {
		v.fail(path, "a command has Shell or Args, not both")
	}
}

func (v *validator) checkSchedule(s *Schedule, path []string) {
	if s == nil {
		return
	}
	if _, err := timetext.Zone(s.Timezone); err != nil {
		v.fail(under(path, "timezone"), "%v", err)
	}
	if _, err := schedule.Parse(s.Cron, ""); err != nil {
		v.fail(under(path, "cron"), "%v", err)
	}
}

func (v *validator) checkEMR() {
	if emr := v.flow.EMR; emr.Cluster != "" && emr != (EMR{Cluster: emr.Cluster}) {
		v.fail([]string{"emr", "cluster"}, "cluster joins a running cluster, so the other keys of emr would have no effect; remove them")
	}
}

// under returns a new, longer path.
func under(path []string, names ...string) []string { return slices.Concat(path, names) }
