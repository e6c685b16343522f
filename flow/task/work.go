package task

import (
	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/infra"
)

// File is one input file of a job.
type File struct {
	// Object is where tasks read the bytes.
	infra.Object
	// Origin is the user's own file, where Object is an uploaded copy of it.
	Origin infra.Object `json:"origin,omitzero"`
	// Name is the file's path inside the input folder that held it, else its base name.
	Name string `json:"name,omitempty"`
	// Entry is the position of the step's input that matched the file.
	Entry int `json:"entry,omitempty"`
}

// Source returns the file as the user knows it.
func (f File) Source() infra.Object {
	if f.Origin.Path != "" {
		return f.Origin
	}
	return f.Object
}

// Work is what one task reads. Its JSON stays under 900 KiB.
type Work struct{}

// Output is what an attempt made. Its JSON stays under 900 KiB.
type Output struct {
	// Parts are files of the step's output, not yet committed.
	Parts    []Part            `json:"parts,omitempty"`
	Counters flow.Counters     `json:"counters,omitempty"`
	Values   map[string]string `json:"values,omitempty"`
	// Read is the number of input bytes, by which skew is judged.
	Read int64 `json:"read,omitempty"`
}
