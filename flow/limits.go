package flow

// MaxFileSize is the largest flow file, in bytes.
const MaxFileSize = 2 << 20

// MaxSteps is the most steps that a flow may have.
const MaxSteps = 10_000

// The other limits on a flow, which docs/flow-file.md states.
const (
	maxNesting    = 64
	maxKeys       = 5_000
	maxKeyLength  = 1024
	maxGroupDepth = 16
	maxNameLength = 100
	// maxFleetLength leaves room in an SQS queue name for the root's hash and a suffix.
	maxFleetLength = 32
	// maxExpansion caps the values that aliases stand for; bytesPerValue of text count as one more.
	maxExpansion  = 1_000_000
	bytesPerValue = 32
	// maxProblems keeps a file that is not a flow at all from filling the terminal.
	maxProblems = 200
)
