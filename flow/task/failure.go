package task

import "errors"

// Class decides what follows a failure.
type Class string

// The failure classes.
const (
	// Program is a failure of the user's program. It uses up an attempt.
	Program Class = "program"
	// Transient is a failure of the machinery. It uses up an attempt.
	Transient Class = "transient"
	// Fatal cannot be cured by another attempt, so it fails the step at once.
	Fatal Class = "fatal"
	// Lost is a silent worker, or earlier tasks' data that is gone. It has its own cap.
	Lost Class = "lost"
	// Stale is a plan that relied on cache entries which have gone. The step is planned again.
	Stale Class = "stale"
	// HandedBack is a worker that is stopping. It counts against nothing.
	HandedBack Class = "handed-back"
	// Declined is a worker on which the flow's bootstrap failed.
	Declined Class = "declined"
)

// Failure says why an attempt or a step failed. Its text may come from users' programs.
type Failure struct {
	Class Class `json:"class,omitempty"`
	// Message is one line that says what ended and how.
	Message string `json:"message"`
	// Hint says how to fix a usual mistake.
	Hint string `json:"hint,omitempty"`
	// Input names the object and byte range that was being read.
	Input string `json:"input,omitempty"`
	// Stderr holds the last lines of the program's standard error.
	Stderr string `json:"stderr,omitempty"`
	// Missing lists earlier tasks whose data is gone or corrupt and must be made again.
	Missing []Ref `json:"missing,omitempty"`

	// Step, Task, Worker and Attempts are filled in by the coordinator.
	Step     string `json:"step,omitempty"`
	Task     string `json:"task,omitempty"`
	Worker   string `json:"worker,omitempty"`
	Attempts int    `json:"attempts,omitempty"`
}

func (f *Failure) Error() string { return f.Message }

// FailureOf returns the Failure inside err, or else makes one of the given class.
func FailureOf(err error, class Class) *Failure {
	if failure, ok := errors.AsType[*Failure](err); ok {
		found := *failure
		return &found
	}
	return &Failure{Class: class, Message: err.Error()}
}
