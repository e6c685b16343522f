package client

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/steps/hadoop"
)

// Load reads and checks a flow file. Faults in it come as one flow.Problems.
func Load(file string, checks ...flow.Check) (*flow.Flow, error) {
	opened, err := os.Open(file)
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	// One byte more than the limit lets the parser refuse the file by its size.
	data, err := io.ReadAll(io.LimitReader(opened, flow.MaxFileSize+1))
	if err != nil {
		return nil, fmt.Errorf("%w: name a flow file, such as flow.yaml", err)
	}
	f, err := flow.Parse(file, data, append(checks, hadoop.Check)...)
	if err != nil {
		return nil, err
	}
	dir := filepath.Dir(file)
	if dir == "/dev" || dir == "/dev/fd" || dir == "/proc/self/fd" {
		// A flow from /dev/stdin or <(…) has no folder of its own.
		dir = "."
	}
	if f.Dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	return f, hadoop.Normalize(f)
}

// admit returns a checked copy of a flow, exactly as a journal will give it back.
func admit(f *flow.Flow, checks ...flow.Check) (*flow.Flow, error) {
	data, err := json.Marshal(f)
	if err != nil {
		return nil, err
	}
	var admitted flow.Flow
	if err := json.Unmarshal(data, &admitted); err != nil {
		return nil, err
	}
	admitted.Name = cmp.Or(admitted.Name, "flow")
	if admitted.Dir, err = filepath.Abs(admitted.Dir); err != nil {
		return nil, err
	}
	if err := admitted.Validate(append(checks, hadoop.Check)...); err != nil {
		return nil, err
	}
	return &admitted, hadoop.Normalize(&admitted)
}
