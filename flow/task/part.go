package task

import "github.com/jobflow/jobflow/infra"

// Part is one file of an output, written but not yet committed. Its bytes are in
// Upload, else in Object, else in Data.
type Part struct {
	// Name is the file's path inside the output folder.
	Name   string        `json:"name"`
	Upload *infra.Upload `json:"upload,omitempty"`
	Object *infra.Object `json:"object,omitempty"`
	Data   []byte        `json:"data,omitempty"`
	// Bundle marks an Object that holds a list of parts too long for a message.
	Bundle bool `json:"bundle,omitempty"`
	// Executable is kept where the output is a local folder.
	Executable bool `json:"executable,omitempty"`
}
