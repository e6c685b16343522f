package command

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/steps/input"
)

// maxValuesBytes keeps a task's result within one message, however its JSON is escaped.
const maxValuesBytes = 128 << 10

func readValues(path string) (map[string]string, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return ParseValues(file)
}

// ParseValues reads lines of key=value. Of two with one key, the later stands.
func ParseValues(file io.Reader) (map[string]string, error) {
	lines, err := input.ReadLines(file, maxValuesBytes)
	if err != nil {
		return nil, badValues(err.Error())
	}
	values := make(map[string]string, len(lines))
	for _, line := range lines {
		key, value, found := strings.Cut(line, "=")
		if key = strings.TrimSpace(key); !found || key == "" {
			return nil, badValues(fmt.Sprintf("the line %.80q is not key=value", line))
		}
		values[key] = strings.TrimSpace(value)
	}
	return values, nil
}

func badValues(reason string) error {
	return &task.Failure{
		Class:   task.Program,
		Message: "$JOBFLOW_VALUES cannot be read: " + reason,
		Hint:    `write one line for each value, as in echo "rows=42" >> "$JOBFLOW_VALUES"; data belongs in $JOBFLOW_OUTPUT`,
	}
}
