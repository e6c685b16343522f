package task

// Layout says how to store a run of sorted partitions for the tasks that will read it.
type Layout struct {
	// First is the first partition that the run may hold.
	First int `json:"first,omitempty"`
	// Readers is the number of tasks that read the run, each Width partitions of it.
	Readers int `json:"readers"`
	Width   int `json:"width"`
	// Inline is the size up to which the run travels in messages and is not stored.
	Inline int `json:"inline,omitempty"`
}

// Shuffle is a run of sorted partitions. Its bytes are in Object, else in Data.
type Shuffle struct {
	// Object is a name inside the job's scratch folder.
	Object string `json:"object,omitempty"`
	Data   []byte `json:"data,omitempty"`
	// Ends is the index: where each reader's bytes end. An empty run has none.
	Ends []int64 `json:"ends,omitempty"`
}

// Segment returns one reader's part of a run that the task from made.
func (s Shuffle) Segment(from Ref, reader int) Segment {
	if len(s.Ends) == 0 {
		return Segment{From: from}
	}
	var start int64
	if reader > 0 {
		start = s.Ends[reader-1]
	}
	end := s.Ends[reader]
	if s.Object == "" {
		return Segment{From: from, Length: end - start, Data: s.Data[start:end]}
	}
	return Segment{From: from, Object: s.Object, Offset: start, Length: end - start}
}

// Segment is one reader's part of a Shuffle. Its bytes are in Object, else in Data.
type Segment struct {
	// From is the task to run again if the bytes are gone.
	From   Ref    `json:"from"`
	Object string `json:"object,omitempty"`
	Offset int64  `json:"offset,omitempty"`
	Length int64  `json:"length"`
	Data   []byte `json:"data,omitempty"`
}
