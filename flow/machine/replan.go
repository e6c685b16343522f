package machine

// replan gives up a job that relied on cache entries which have gone, and has its
// step prepared again as one that can do without any.
func (m *Machine) replan(j *job) {
	l := j.leaf
	m.retire(j)
	l.job = nil
	m.effects.Prepare = append(m.effects.Prepare, Preparation{Path: l.node.path, Step: l.step, Lane: l.lane, Wary: true})
}
