package sqsqueue

import (
	"bytes"
	"strconv"
	"strings"
	"unicode/utf8"
)

// SQS refuses an empty body, and the characters that XML forbids, some of which JSON
// leaves as they are. Such a body travels as a quoted Go string after this mark.
const quotedMark = "quoted:"

func forbidden(r rune) bool {
	return r < ' ' && r != '\t' && r != '\n' && r != '\r' || r == 0xFFFE || r == 0xFFFF
}

func encode(body []byte) string {
	if len(body) == 0 || !utf8.Valid(body) || bytes.ContainsFunc(body, forbidden) || bytes.HasPrefix(body, []byte(quotedMark)) {
		return quotedMark + strconv.Quote(string(body))
	}
	return string(body)
}

func decode(text string) []byte {
	if quoted, ok := strings.CutPrefix(text, quotedMark); ok {
		if body, err := strconv.Unquote(quoted); err == nil {
			return []byte(body)
		}
	}
	return []byte(text)
}
