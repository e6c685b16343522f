package task

import "fmt"

// Split is the part of one file that one mapper process reads.
type Split struct {
	// File is a pointer because a large file has many splits.
	File   *File `json:"file"`
	Offset int64 `json:"offset,omitempty"`
	Length int64 `json:"length,omitempty"`
	// Aligned says that the split starts and ends between records. Any other is
	// cut anywhere, and its reader finds the records.
	Aligned bool `json:"aligned,omitempty"`
	// Cached tells the planner that the split needs no mapper.
	Cached bool `json:"-"`
}

// String names the file as the user knows it, and the byte range.
func (s Split) String() string {
	return fmt.Sprintf("%s bytes %d-%d", s.File.Source().Path, s.Offset, s.Offset+s.Length)
}

// Window is a piece of the input that is mapped to learn how keys are spread.
type Window struct {
	Split
	// Share is the number of input bytes that the window stands for.
	Share int64 `json:"share"`
	// Keys is the most keys to bring back.
	Keys int `json:"keys"`
}

// Sample holds keys drawn from the mapper's output for one window.
type Sample struct {
	Keys [][]byte `json:"keys,omitempty"`
	// Weight is the number of the job's records that each key stands for.
	Weight float64 `json:"weight,omitempty"`
}
