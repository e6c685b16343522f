package web

import (
	"cmp"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/history"
)

const (
	// Past mostBars attempts, a lane shows how busy its worker was in each of timeSlices.
	mostBars   = 1000
	timeSlices = 120
	// The workers past mostLanes share one more.
	mostLanes = 40
)

type timeline struct {
	Start    time.Time `json:"start,omitzero"`
	Seconds  float64   `json:"seconds"`
	Attempts int       `json:"attempts"`
	Lanes    []*lane   `json:"lanes"`
}

// lane is one worker's attempts: as Bars, or else as Busy and Failed.
type lane struct {
	Worker   string `json:"worker"`
	Attempts int    `json:"attempts"`
	Bars     []bar  `json:"bars,omitempty"`
	// Busy is the mean number of attempts running in each slice of time, and Failed the number that failed in it.
	Busy   []float64 `json:"busy,omitempty"`
	Failed []int     `json:"failed,omitempty"`
}

type bar struct {
	attemptBrief
	// At is in seconds from the timeline's start. Bars in one Row do not overlap.
	At  float64 `json:"at"`
	Row int     `json:"row"`
}

func drawTimeline(r *http.Request, p *picture) (timeline, error) {
	path, err := scopeOf(r, p)
	if err != nil {
		return timeline{}, err
	}
	t, now := timeline{Lanes: []*lane{}}, time.Now()
	var last time.Time
	for _, a := range p.attempts(path) {
		if a.Started.IsZero() {
			continue
		} else if t.Attempts++; t.Start.IsZero() || a.Started.Before(t.Start) {
			t.Start = a.Started
		}
		if end := endOf(a, now); end.After(last) {
			last = end
		}
	}
	t.Seconds = max(last.Sub(t.Start).Seconds(), 0.001)
	lanes := map[string]*lane{}
	for step, a := range p.attempts(path) {
		if a.Started.IsZero() {
			continue
		}
		l, from := t.laneOf(a.Worker, lanes), a.Started.Sub(t.Start).Seconds()
		if l.Attempts++; t.Attempts <= mostBars {
			l.Bars = append(l.Bars, bar{attemptBrief: briefOfAttempt(step, a), At: from})
		} else {
			l.spread(from/t.Seconds*timeSlices, endOf(a, now).Sub(t.Start).Seconds()/t.Seconds*timeSlices, a.State == flow.Failed)
		}
	}
	slices.SortFunc(t.Lanes[:min(len(t.Lanes), mostLanes)], func(a, b *lane) int { return cmp.Compare(a.Worker, b.Worker) })
	for _, l := range t.Lanes {
		l.stack()
		for i, busy := range l.Busy {
			l.Busy[i] = math.Round(busy*100) / 100
		}
	}
	return t, nil
}

func endOf(a *history.Attempt, now time.Time) time.Time {
	if a.State == flow.Running && now.After(a.Started) {
		return now
	}
	return a.Started.Add(max(a.Took, 0))
}

func (t *timeline) laneOf(worker string, lanes map[string]*lane) *lane {
	if lanes[worker] == nil && len(lanes) >= mostLanes {
		worker = "other workers"
	}
	if lanes[worker] == nil {
		lanes[worker] = &lane{Worker: worker}
		t.Lanes = append(t.Lanes, lanes[worker])
	}
	return lanes[worker]
}

// spread adds an attempt whose times are in slices.
func (l *lane) spread(from, to float64, failed bool) {
	if l.Busy == nil {
		l.Busy, l.Failed = make([]float64, timeSlices), make([]int, timeSlices)
	}
	last := min(int(to), timeSlices-1)
	for i := int(from); i <= last; i++ {
		l.Busy[i] += min(to, float64(i+1)) - max(from, float64(i))
	}
	if failed {
		l.Failed[last]++
	}
}

// stack puts each bar in the first row that is free.
func (l *lane) stack() {
	slices.SortStableFunc(l.Bars, func(a, b bar) int { return cmp.Compare(a.At, b.At) })
	var ends []float64
	for i := range l.Bars {
		b := &l.Bars[i]
		if b.Row = slices.IndexFunc(ends, func(end float64) bool { return end <= b.At }); b.Row < 0 {
			b.Row, ends = len(ends), append(ends, 0)
		}
		ends[b.Row] = b.At + b.Seconds
	}
}
