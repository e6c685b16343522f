package scheduler

import "time"

// Offer is what one fleet offers one run.
type Offer struct {
	// Slots is the fleet's, and Demand that of all its runs.
	Slots, Demand int
	// Share is the run's share of the slots, and Window the tasks to keep queued to get it.
	Share  float64
	Window int
	// Contended says that other runs want the fleet too.
	Contended bool
	Workers   []string
	// Lease is the longest of the workers' leases.
	Lease time.Duration
}
