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
	// Digest, if set, stands for the bytes in cache keys, in place of the version.
	Digest string `json:"digest,omitempty"`
	// Withheld marks a local file that was not uploaded, because the cache has all that comes of it.
	Withheld bool `json:"withheld,omitempty"`
}

// Source returns the file as the user knows it.
func (f File) Source() infra.Object {
	if f.Origin.Path != "" {
		return f.Origin
	}
	return f.Object
}

// Work is what one task reads. Its JSON stays under 900 KiB.
type Work struct {
	// Splits are a map task's input, each for a mapper process of its own.
	Splits []Split `json:"splits,omitempty"`
	// First is the position of the first of Splits among all of the job's.
	First int `json:"first,omitempty"`
	// Boundaries holds the least key of each part but the first, when parts are ranges.
	Boundaries [][]byte `json:"boundaries,omitempty"`
	// Windows are a sample task's input.
	Windows []Window `json:"windows,omitempty"`
	// Segments are a merge or reduce task's input.
	Segments []Segment `json:"segments,omitempty"`
	// Mappers and Reducers are the job's numbers of splits and of reducers.
	Mappers  int `json:"mappers,omitempty"`
	Reducers int `json:"reducers,omitempty"`
	// Whole makes a job's only map task run the reducers too.
	Whole bool `json:"whole,omitempty"`
	// Layout says how a map or merge task stores what it makes.
	Layout Layout `json:"layout,omitzero"`
	// Entries names the cache entry of each of Splits, or of a reduce task's part.
	Entries []string `json:"entries,omitempty"`
	// Counters go into a part's entry besides the task's own.
	Counters flow.Counters `json:"counters,omitempty"`
	// Copy makes a reduce task take its part from its entry.
	Copy bool `json:"copy,omitempty"`
}

// Output is what an attempt made. Its JSON stays under 900 KiB.
type Output struct {
	// Parts are files of the step's output, not yet committed.
	Parts    []Part            `json:"parts,omitempty"`
	Counters flow.Counters     `json:"counters,omitempty"`
	Values   map[string]string `json:"values,omitempty"`
	// Read is the number of input bytes, by which skew is judged.
	Read int64 `json:"read,omitempty"`
	// Shuffle is what a map or merge task left for the next stage.
	Shuffle Shuffle `json:"shuffle,omitzero"`
	// Stamp is a random number that tells apart the attempts of a cached step's task.
	Stamp uint64 `json:"stamp,omitempty"`
	// Samples holds what a sample task found in each of its windows.
	Samples []Sample `json:"samples,omitempty"`
}
