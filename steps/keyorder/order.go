// Package keyorder decides the order of keys and the partition of each, as
// Hadoop's comparators and partitioners do.
package keyorder

import (
	"bytes"
	"fmt"

	"github.com/jobflow/jobflow/steps/keyspec"
)

// Fields selects stretches of keys whose fields are parted by Separator.
type Fields struct {
	Spec      keyspec.Spec
	Separator string
}

// stretch returns what one -k option selects: nothing, if the key has no such field.
func (f Fields) stretch(key []byte, k keyspec.Key) []byte {
	field := f.skip(key, k.StartField-1)
	start := len(key) - len(field) + k.StartChar - 1
	if start >= len(key) {
		return nil
	}
	end := len(key)
	if k.EndField > 0 {
		field = f.skip(field, k.EndField-k.StartField)
		if k.EndChar > 0 {
			end = min(end, end-len(field)+k.EndChar)
		} else if at := f.index(field); at >= 0 {
			end -= len(field) - at
		}
	}
	return key[start:max(start, end)]
}

// skip returns what follows so many fields.
func (f Fields) skip(key []byte, fields int) []byte {
	for range fields {
		at := f.index(key)
		if at < 0 {
			return nil
		}
		key = key[at+len(f.Separator):]
	}
	return key
}

func (f Fields) index(key []byte) int {
	if len(f.Separator) == 1 {
		return bytes.IndexByte(key, f.Separator[0])
	}
	return bytes.Index(key, []byte(f.Separator))
}

// Order turns keys into sort keys, whose bytes compare as the keys should, so that
// sorting and merging never parse a field. With an empty Spec a key is its own sort key.
//
// A sort key is a code for each selected stretch, a zero, and the key itself, which
// breaks ties. No code holds a zero, even when negated for the reverse order.
type Order Fields

const (
	endOfText  = 1
	escape     = 2
	zeroNumber = 128
	longNumber = 255
)

// SortKey returns the sort key of key. It may use scratch.
func (o Order) SortKey(scratch *[]byte, key []byte) []byte {
	if len(o.Spec) == 0 {
		return key
	}
	return o.encode(scratch, key)
}

func (o Order) encode(scratch *[]byte, key []byte) []byte {
	out := (*scratch)[:0]
	for _, k := range o.Spec {
		start, stretch := len(out), Fields(o).stretch(key, k)
		if k.Numeric {
			out = appendNumber(out, stretch)
		} else {
			out = appendText(out, stretch)
		}
		if k.Reverse {
			negate(out[start:])
		}
	}
	*scratch = append(append(out, 0), key...)
	return *scratch
}

// Key returns the key inside a sort key.
func (o Order) Key(sortKey []byte) []byte {
	if len(o.Spec) == 0 {
		return sortKey
	}
	return sortKey[bytes.IndexByte(sortKey, 0)+1:]
}

func negate(code []byte) {
	for i, b := range code {
		code[i] = -b
	}
}

func appendText(out, text []byte) []byte {
	plain := 0
	for i, b := range text {
		if b <= escape {
			out, plain = append(append(out, text[plain:i]...), escape, b+1), i+1
		}
	}
	return append(append(out, text[plain:]...), endOfText)
}

// appendNumber codes the decimal number with which text starts, of any length. Other text is 0.
func appendNumber(out, text []byte) []byte {
	for len(text) > 0 && (text[0] == ' ' || text[0] == '\t') {
		text = text[1:]
	}
	negative := len(text) > 0 && text[0] == '-'
	if negative || len(text) > 0 && text[0] == '+' {
		text = text[1:]
	}
	for len(text) > 0 && text[0] == '0' {
		text = text[1:]
	}
	whole := leadingDigits(text)
	var fraction []byte
	if rest := text[len(whole):]; len(rest) > 0 && rest[0] == '.' {
		fraction = bytes.TrimRight(leadingDigits(rest[1:]), "0")
	}
	if len(whole)+len(fraction) == 0 {
		return append(out, zeroNumber)
	}
	start := len(out)
	if magnitude := zeroNumber + 1 + len(whole); magnitude < longNumber {
		out = append(out, byte(magnitude))
	} else {
		out = fmt.Appendf(append(out, longNumber), "%010d", len(whole))
	}
	out = append(append(append(out, whole...), fraction...), endOfText)
	if negative {
		negate(out[start:])
	}
	return out
}

func leadingDigits(text []byte) []byte {
	n := 0
	for n < len(text) && text[n]-'0' <= 9 {
		n++
	}
	return text[:n]
}
