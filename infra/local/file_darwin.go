package local

import (
	"errors"
	"os"
)

// openUnnamed is an ErrUnsupported: every file on macOS has a name.
func openUnnamed(string) (*os.File, error) { return nil, errors.ErrUnsupported }

// startWriteBack does nothing: macOS starts on sequential writes by itself.
func startWriteBack(*os.File, int64, int64) {}
