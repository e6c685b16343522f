package web

import (
	"net/http"

	"github.com/jobflow/jobflow/flow/fleet"
)

type workerList struct {
	// Remote is false under a local root, which has no fleets.
	Remote  bool           `json:"remote"`
	Workers []fleet.Worker `json:"workers"`
	Runs    []runShare     `json:"runs"`
}

// runShare is what a run asks of a fleet, and the slots that it may have.
type runShare struct {
	fleet.Run
	Share float64 `json:"share"`
}

func (s *site) listWorkers(r *http.Request) (workerList, error) {
	census, err := fleet.Take(r.Context(), s.Store, s.Root)
	list := workerList{Remote: s.Root.Remote(), Workers: census.Workers, Runs: []runShare{}}
	for _, run := range census.Runs {
		list.Runs = append(list.Runs, runShare{Run: run, Share: min(census.Offer(run).Share, float64(run.Demand))})
	}
	return list, err
}
