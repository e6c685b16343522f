package machine

import (
	"maps"
	"slices"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/scheduler"
)

// pool is a scheduler pool that has tasks running or ready.
type pool struct {
	flow.Pool
	running, demand int
	share, owed     float64
}

func (m *Machine) pool(name string) *pool {
	if m.pools[name] == nil {
		m.pools[name] = &pool{Pool: m.run.Submission.Flow.Bootstrap.Pools[name]}
	}
	return m.pools[name]
}

func (p *pool) full() bool { return p.Max > 0 && p.running >= p.Max }

func (p *pool) standing() scheduler.Standing {
	return scheduler.Standing{Min: p.Min, Share: p.share, Running: p.running, Owed: p.owed}
}

// dispatch fills every free slot that a ready task may take.
func (m *Machine) dispatch() {
	m.lane(Here)
	m.divide()
	for _, l := range m.sortedLanes() {
		for l.used < m.limit(l) {
			j := m.pick(l)
			if j == nil {
				break
			}
			c, followers := &convoy{}, m.followers(j, l)
			m.launch(j, j.take(), l, c)
			for _, follower := range followers {
				m.launch(follower, follower.take(), l, c)
			}
		}
	}
}

// divide counts each pool's tasks and works out its share.
func (m *Machine) divide() {
	for _, p := range m.pools {
		p.demand = 0
	}
	for _, l := range m.lanes {
		l.wanted = false
	}
	for _, j := range m.jobs {
		j.pool.demand += j.running + j.readyCount
		j.home.wanted = true
	}
	slots := 0
	for _, l := range m.lanes {
		if !l.wanted {
			continue
		}
		if slots += m.limit(l); m.assists(l) && !m.lane(Here).wanted {
			slots += m.settings.Slots
		}
	}
	names := slices.Sorted(maps.Keys(m.pools))
	claims := make([]scheduler.Claim, len(names))
	for i, name := range names {
		p := m.pools[name]
		claims[i] = scheduler.Claim{Weight: p.Weight, Min: p.Min, Max: p.Max, Demand: p.demand}
	}
	for i, share := range scheduler.Shares(slots, claims) {
		p := m.pools[names[i]]
		if p.share = share; p.demand == 0 {
			p.owed = 0
		}
	}
}

func (m *Machine) accrue(elapsed time.Duration) {
	for _, p := range m.pools {
		p.owed += (p.share - float64(p.running)) * elapsed.Seconds()
	}
}

// pick chooses the job that gets a lane's next slot.
func (m *Machine) pick(l *lane) *job {
	fair := m.run.Submission.Flow.Bootstrap.Scheduler == flow.Fair
	var best *job
	for _, j := range m.jobs {
		switch {
		case j.readyCount == 0 || j.pool.full():
		case j.home != l && (l.name != Here || !m.assists(j.home)):
		case !fair:
			return j
		case best == nil,
			j.pool == best.pool && j.turn.before(best.turn),
			j.pool != best.pool && scheduler.Compare(j.pool.standing(), best.pool.standing()) < 0:
			best = j
		}
	}
	return best
}

// Pools returns the share and use of each pool that has work.
func (m *Machine) Pools() []history.PoolUse {
	var uses []history.PoolUse
	for _, name := range slices.Sorted(maps.Keys(m.pools)) {
		if p := m.pools[name]; p.demand > 0 {
			uses = append(uses, history.PoolUse{Name: name, Share: p.share, Running: p.running, Demand: p.demand})
		}
	}
	return uses
}
