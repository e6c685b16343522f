package sqsqueue

import (
	"bytes"
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzAnyBodyBecomesTextThatSQSTakes(f *testing.F) {
	for _, seed := range []string{"", "plain", "\xff\x00", "\ufffe", quotedMark + `"x"`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		text := encode(body)
		if text == "" || !utf8.ValidString(text) || strings.ContainsFunc(text, forbidden) || !bytes.Equal(decode(text), body) {
			t.Errorf("%q travels as %q", body, text)
		}
	})
}
