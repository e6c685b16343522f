package mapreduce

import "github.com/jobflow/jobflow/steps/record"

// batchSize is how much input is gathered for one write to a command.
const batchSize = 256 << 10

// sink takes whole lines, each ending in LF, and does not keep them.
type sink func(lines []byte) error

// source hands all of its lines to a sink.
type source func(sink) error

// flush hands on the batch.
func (e *execution) flush(to sink) error {
	lines := e.batch
	if e.batch = lines[:0]; len(lines) == 0 {
		return nil
	}
	return to(lines)
}

// addLine adds a line to the batch, and hands that on if it is full.
func (e *execution) addLine(key []byte, separator string, value []byte, to sink) error {
	if e.batch = record.AppendLine(e.batch, key, separator, value); len(e.batch) < batchSize {
		return nil
	}
	return e.flush(to)
}

// addLines adds count equal lines.
func (e *execution) addLines(key []byte, separator string, value []byte, count int64, to sink) error {
	width := len(key) + len(separator) + len(value) + 1
	for count > 0 {
		start := len(e.batch)
		e.batch = record.AppendLine(e.batch, key, separator, value)
		made := int64(1)
		for made < count && len(e.batch) < batchSize {
			more := min(made, count-made)
			e.batch = append(e.batch, e.batch[start:start+int(more)*width]...)
			made += more
		}
		if count -= made; len(e.batch) >= batchSize {
			if err := e.flush(to); err != nil {
				return err
			}
		}
	}
	return nil
}
