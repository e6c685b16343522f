package task

import (
	"encoding/json"
	"fmt"
)

// Format is the version of every stored object and message that this program writes.
const Format = 1

// NewerFormatError reports data written by a later jobflow.
type NewerFormatError struct{ Format int }

func (e *NewerFormatError) Error() string {
	return fmt.Sprintf("written in format %d by a newer jobflow, and this one reads format %d: upgrade jobflow", e.Format, Format)
}

type envelope[T any] struct {
	Format int `json:"format"`
	Body   T   `json:"body"`
}

// Encode returns body as JSON that names its format.
func Encode[T any](body T) ([]byte, error) {
	return json.Marshal(envelope[T]{Format, body})
}

// Decode reads what Encode wrote. A later format is a *NewerFormatError.
func Decode[T any](data []byte) (T, error) {
	var e envelope[T]
	// A later format may not fit T, and the decoder still fills in what does.
	err := json.Unmarshal(data, &e)
	switch {
	case e.Format > Format:
		err = &NewerFormatError{e.Format}
	case err == nil && e.Format < 1:
		err = fmt.Errorf("names no format version")
	}
	return e.Body, err
}
