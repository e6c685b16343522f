// Package layout names everything that jobflow keeps under a root, and the root's queues.
package layout

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/jobflow/jobflow/infra"
)

// DefaultFleet takes the tasks of steps that name no fleet.
const DefaultFleet = "default"

// Root is the location of a root.
type Root string

// Remote reports whether the root is on S3, and so has fleets.
func (r Root) Remote() bool { return infra.IsRemote(string(r)) }

// Join returns a location inside the root.
func (r Root) Join(names ...string) string { return infra.Join(string(r), names...) }

// Runs is the folder that holds one folder per run.
func (r Root) Runs() string { return r.Join("runs") }

// Run is the folder of one run.
func (r Root) Run(id string) string { return r.Join("runs", id) }

// Head is the object that holds a run's lease and summary.
func (r Root) Head(run string) string { return r.Join("runs", run, "head") }

// Journal is the folder of a run's journal.
func (r Root) Journal(run string) string { return r.Join("runs", run, "journal") }

// Inbox is the folder of requests to a run's coordinator.
func (r Root) Inbox(run string) string { return r.Join("runs", run, "inbox") }

// Logs is the folder of a run's logs, one per attempt id.
func (r Root) Logs(run string) string { return r.Join("runs", run, "logs") }

// Claim is the object that lets only one delivery of an attempt run.
func (r Root) Claim(run, attempt string) string { return r.Join("runs", run, "claims", attempt) }

// Staging is the folder of one job's configuration and splits.
func (r Root) Staging(user, job string) string { return r.Join("staging", user, job) }

// Scratch is the folder of everything that a run needs only until it succeeds.
func (r Root) Scratch(run string) string { return r.Join("scratch", run) }

// JobScratch is the folder of a job's shuffle data and uncommitted parts.
func (r Root) JobScratch(run, job string) string { return r.Join("scratch", run, job) }

// JobOutputs is the folder of the outputs of a run's jobs that name none.
func (r Root) JobOutputs(run string) string { return r.Join("scratch", run, "out") }

// JobOutput is the output of a job that names none.
func (r Root) JobOutput(run, job string) string { return r.JobOutputs(run) + "/" + job }

// Uploads is the folder of a run's copies of local inputs.
func (r Root) Uploads(run string) string { return r.Join("scratch", run, "inputs") }

// Fleets is the folder in which workers and runs announce themselves.
func (r Root) Fleets() string { return r.Join("fleets") }

// Stack is the folder that says which machines serve a fleet, and why any of them failed.
func (r Root) Stack(fleet string) string { return r.Join("stacks", fleet) }

// Binary is the jobflow that a stack's machines fetch, by its SHA-256.
func (r Root) Binary(checksum string) string { return r.Join("binaries", checksum) }

// QueuePrefix starts the name of each of the root's queues.
func (r Root) QueuePrefix() string {
	hash := sha256.Sum256([]byte(r))
	return fmt.Sprintf("jobflow-%x-", hash[:6])
}

// TaskQueue names the queue of a fleet's tasks.
func (r Root) TaskQueue(fleet string) string { return r.QueuePrefix() + "tasks-" + fleet }

// DetachedQueue names the queue of the runs that a fleet's workers coordinate.
func (r Root) DetachedQueue(fleet string) string { return r.QueuePrefix() + "runs-" + fleet }

// DeadLetterQueue names the queue of messages that could not be read.
func (r Root) DeadLetterQueue() string { return r.QueuePrefix() + "dead" }

// ResultQueuePrefix starts the name of each of the root's result queues; a run's id follows.
func (r Root) ResultQueuePrefix() string { return r.QueuePrefix() + "results-" }

// ResultQueue names the queue on which one coordinator of a run hears from workers.
func (r Root) ResultQueue(run string, epoch int) string {
	return fmt.Sprintf("%s%s_%d", r.ResultQueuePrefix(), run, epoch)
}

// NewRunID returns an id that sorts by time and does not collide.
func NewRunID(now time.Time) string {
	stamp := strings.Replace(now.UTC().Format("20060102-150405.000"), ".", "-", 1)
	return stamp + "-" + Token()
}

// IsName reports whether text can name a run, job, user or worker: as one part of a
// path, it stays inside its folder.
func IsName(text string) bool { return text != "" && text[0] != '.' && Name(text) == text }

// Name returns text with an underscore for each character that a name cannot hold.
func Name(text string) string {
	return strings.Map(func(r rune) rune {
		if r < unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("-_.", r)) {
			return r
		}
		return '_'
	}, text)
}

// Token returns eight random letters and digits.
func Token() string { return strings.ToLower(rand.Text()[:8]) }
