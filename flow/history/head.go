package history

import (
	"time"

	"github.com/jobflow/jobflow/flow"
)

// Head is a run in brief. Its coordinator rewrites it to keep its lease, and
// workers read it to learn what to stop.
type Head struct {
	ID      string     `json:"id"`
	Name    string     `json:"name"`
	User    string     `json:"user"`
	Engine  Engine     `json:"engine"`
	State   flow.State `json:"state"`
	Time    time.Time  `json:"time"`
	Started time.Time  `json:"started"`
	Ended   time.Time  `json:"ended,omitzero"`
	Error   string     `json:"error,omitempty"`
	// Expired says that gc has removed what a resume would need.
	Expired bool `json:"expired,omitempty"`
	// Swept says that gc has dealt with the run's claims and pending uploads.
	Swept bool `json:"swept,omitempty"`

	// Epoch is 0 until a coordinator has taken charge.
	Epoch int `json:"epoch"`
	// Host and PID name the coordinator, which is gone once the head is older than Lease.
	Host  string        `json:"host,omitempty"`
	PID   int           `json:"pid,omitempty"`
	Lease time.Duration `json:"lease,omitempty"`
	// PIDSpace tells apart machines and containers that share a host name.
	PIDSpace string `json:"pid_space,omitempty"`
	// Nonce makes each write differ, and so have a version of its own.
	Nonce string `json:"nonce,omitempty"`

	Orders
	Pools []PoolUse `json:"pools,omitempty"`
}

// Orders is what a coordinator tells workers about attempts that it has sent.
type Orders struct {
	// Stop lists the attempts that must not run, and Yielded those that hold no slot.
	Stop    []string `json:"stop,omitempty"`
	Yielded []string `json:"yielded,omitempty"`
	// Recalled lists the claims under which a running attempt may finish, but no other may start.
	Recalled []string `json:"recalled,omitempty"`
}

// PoolUse is a scheduler pool's share of the slots and its use of them.
type PoolUse struct {
	Name    string  `json:"name"`
	Share   float64 `json:"share"`
	Running int     `json:"running"`
	Demand  int     `json:"demand"`
}

// Head returns the run in brief, with no lease.
func (r *Run) Head() Head {
	s := &r.Submission
	head := Head{ID: r.ID, Name: r.Name, User: s.User, Engine: s.Engine, State: r.State, Time: s.Time, Started: r.Started, Ended: r.Ended, Epoch: r.Epoch}
	if r.Error != nil {
		head.Error = r.Error.Step + ": " + r.Error.Message
	}
	return head
}
