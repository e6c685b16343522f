// Package flow is the model of a flow file. Parse reads one from YAML; a Go
// program may also fill in a Flow itself. Package client runs either.
package flow

// Flow is a set of steps and the settings they share.
type Flow struct {
	Name string `json:"name"`
	// Dir is the folder at which relative paths start. It is not a key of the file.
	Dir string `json:"dir,omitempty"`
	// Params holds each parameter's default; nil marks a required one.
	Params map[string]*string `json:"params,omitempty"`
	// Secrets names variables that tasks take from the process that runs them.
	Secrets []string `json:"secrets,omitempty"`
	Resources
	Staging   Staging   `json:"staging,omitzero"`
	Bootstrap Bootstrap `json:"bootstrap,omitzero"`
	// Weight is a run's share of a fleet; 0 means 1.
	Weight   float64   `json:"weight,omitempty"`
	Schedule *Schedule `json:"schedule,omitempty"`
	Notify   *Notify   `json:"notify,omitempty"`
	EMR      EMR       `json:"emr,omitzero"`
	Steps    []Step    `json:"steps"`
}

// Resources is what a flow, a group or a step gives to its tasks.
type Resources struct {
	Env map[string]string `json:"env,omitempty"`
	// Files, Archives and Libjars hold paths, each with an optional #alias.
	Files    []string `json:"files,omitempty"`
	Archives []string `json:"archives,omitempty"`
	Libjars  []string `json:"libjars,omitempty"`
	// Properties holds Hadoop properties, by old or new name.
	Properties map[string]string `json:"properties,omitempty"`
}

// Tier says how widely staged artifacts are copied.
type Tier string

// The replication tiers. The zero value is TierStandard.
const (
	TierOneZone     Tier = "one-zone"
	TierStandard    Tier = "standard"
	TierMultiRegion Tier = "multi-region"
)

// Staging says where a run keeps its state and artifacts.
type Staging struct {
	Root        string   `json:"root,omitempty"`
	Replication Tier     `json:"replication,omitempty"`
	Replicas    []string `json:"replicas,omitempty"`
}

// Scheduler says how a run's jobs share its slots.
type Scheduler string

// The schedulers. The zero value is FIFO.
const (
	FIFO Scheduler = "fifo"
	Fair Scheduler = "fair"
)

// Bootstrap holds what is set up before any step runs.
type Bootstrap struct {
	Scheduler Scheduler       `json:"scheduler,omitempty"`
	Pools     map[string]Pool `json:"pools,omitempty"`
	// Properties holds the default Hadoop properties of every job.
	Properties map[string]string `json:"properties,omitempty"`
	Actions    []Action          `json:"actions,omitempty"`
}

// DefaultPool takes the steps that name no pool.
const DefaultPool = "default"

// Pool is a share of a run's slots.
type Pool struct {
	// Weight is the pool's share beside the others; 0 means 1.
	Weight float64 `json:"weight,omitempty"`
	Min    int     `json:"min,omitempty"`
	// Max caps the pool's running tasks; 0 means no cap.
	Max int `json:"max,omitempty"`
}

// Action is a command that each host runs once, before the flow's first task there.
type Action struct {
	Name string  `json:"name"`
	Run  Command `json:"run"`
}

// Catchup says which missed ticks still run.
type Catchup string

// The catch-up policies. The zero value is CatchupAll where the steps use
// run.time, else CatchupLatest.
const (
	CatchupNone   Catchup = "none"
	CatchupLatest Catchup = "latest"
	CatchupAll    Catchup = "all"
)

// Overlap says what a tick does while an earlier one still runs.
type Overlap string

// The overlap policies. The zero value is OverlapQueue.
const (
	OverlapQueue Overlap = "queue"
	OverlapSkip  Overlap = "skip"
	OverlapAllow Overlap = "allow"
)

// Schedule says when a flow or a top-level step runs by itself.
type Schedule struct {
	Cron     string  `json:"cron"`
	Timezone string  `json:"timezone,omitempty"`
	Catchup  Catchup `json:"catchup,omitempty"`
	Overlap  Overlap `json:"overlap,omitempty"`
}

// Notify posts a run's end to a webhook.
type Notify struct {
	// WebhookSecret names the environment variable that holds the URL.
	WebhookSecret string `json:"webhook_secret"`
	// On lists the states to report; empty means Failed.
	On []State `json:"on,omitempty"`
}

// EMR describes the cluster of a run on Amazon EMR. Every field is optional.
type EMR struct {
	// Cluster is a running cluster to join, in place of starting one.
	Cluster      string `json:"cluster,omitempty"`
	Release      string `json:"release,omitempty"`
	InstanceType string `json:"instance_type,omitempty"`
	Instances    int    `json:"instances,omitempty"`
	Spot         bool   `json:"spot,omitempty"`
	Subnet       string `json:"subnet,omitempty"`
	ServiceRole  string `json:"service_role,omitempty"`
	InstanceRole string `json:"instance_role,omitempty"`
}
