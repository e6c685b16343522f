package expr

import (
	"bytes"
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"github.com/jobflow/jobflow/flow/timetext"
)

type kind uint8

const (
	kindNull kind = iota
	// kindText is text as a user typed it, which works as a number where it is one.
	kindText
	// kindString is text that an expression quoted or built, which + joins.
	kindString
	kindNumber
	kindBool
	kindDuration
	kindList
	kindMap
)

// Value is text, a number, a boolean, a list or a map, and never changes. A time
// is its RFC 3339 text, so it is the same after it has been stored. The zero Value is null.
type Value struct {
	kind kind
	// nested is the weight of a list's or map's contents.
	nested int
	text   string
	items  []Value
	fields map[string]Value
}

// Text returns text that also works as the number, boolean or time that it spells.
func Text(s string) Value { return Value{kind: kindText, text: s} }

// Int returns a whole number.
func Int[N int | int64](n N) Value {
	return Value{kind: kindNumber, text: strconv.FormatInt(int64(n), 10)}
}

// Bool returns true or false.
func Bool(b bool) Value { return Value{kind: kindBool, text: strconv.FormatBool(b)} }

// Literal returns what an unquoted word stands for: a number or boolean where
// JSON would read one, else text. Either way it prints as written.
func Literal(word string) Value {
	switch {
	case word == "true" || word == "false":
		return Value{kind: kindBool, text: word}
	case word != "" && strings.Trim(word, "0123456789+-.eE") == "" && json.Valid([]byte(word)):
		return Value{kind: kindNumber, text: word}
	}
	return Text(word)
}

// List returns a list, which keeps the slice.
func List(items ...Value) Value {
	list := Value{kind: kindList, items: items}
	for _, item := range items {
		list.nested += item.weight()
	}
	return list
}

// Map returns a map, which keeps fields.
func Map(fields map[string]Value) Value {
	m := Value{kind: kindMap, fields: fields}
	for name, field := range fields {
		m.nested += len(name)/bytesPerUnit + field.weight()
	}
	return m
}

func stringValue(s string) Value { return Value{kind: kindString, text: s} }

func timeValue(t time.Time) Value { return Text(t.UTC().Format(time.RFC3339)) }

func durationValue(d time.Duration) Value {
	return Value{kind: kindDuration, text: timetext.FormatDuration(d)}
}

func listOf[T any](elements []T, convert func(T) Value) Value {
	items := make([]Value, len(elements))
	for i, element := range elements {
		items[i] = convert(element)
	}
	return List(items...)
}

func mapOf[T any](elements map[string]T, convert func(T) Value) Value {
	fields := make(map[string]Value, len(elements))
	for name, element := range elements {
		fields[name] = convert(element)
	}
	return Map(fields)
}

// weight is the work that it takes to read all of v.
func (v Value) weight() int { return 1 + len(v.text)/bytesPerUnit + v.nested }

// IsZero reports whether v is null.
func (v Value) IsZero() bool { return v.kind == kindNull }

// IsText reports whether v is a string in JSON.
func (v Value) IsText() bool {
	return v.kind == kindText || v.kind == kindString || v.kind == kindDuration
}

func (v Value) isScalar() bool { return v.kind != kindNull && v.kind != kindList && v.kind != kindMap }

// Items returns a list's items, which the caller must not change.
func (v Value) Items() ([]Value, bool) { return v.items, v.kind == kindList }

// Fields returns a map's fields, which the caller must not change.
func (v Value) Fields() (map[string]Value, bool) { return v.fields, v.kind == kindMap }

// Flatten returns the items of a list and of the lists inside it; any other value stands alone.
func (v Value) Flatten() []Value { return v.appendLeaves(nil) }

func (v Value) appendLeaves(leaves []Value) []Value {
	if v.kind != kindList {
		return append(leaves, v)
	}
	for _, item := range v.items {
		leaves = item.appendLeaves(leaves)
	}
	return leaves
}

// Equal reports whether two values have the same JSON.
func (v Value) Equal(other Value) bool { return v.json() == other.json() }

// String returns a scalar as it was typed, and a list or map as JSON.
func (v Value) String() string {
	if v.kind == kindList || v.kind == kindMap {
		return v.json()
	}
	return v.text
}

// describe shows a value in a message.
func (v Value) describe() string {
	const longest = 60
	text := v.json()
	if len(text) > longest {
		return strings.ToValidUTF8(text[:longest], "") + "…"
	}
	return text
}

func (v Value) json() string {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(v.native()) // Every native value can be encoded.
	return strings.TrimSuffix(out.String(), "\n")
}

// native returns v in the types of encoding/json.
func (v Value) native() any {
	switch v.kind {
	case kindNull:
		return nil
	case kindNumber, kindBool:
		return json.RawMessage(v.text)
	case kindList:
		items := make([]any, len(v.items))
		for i, item := range v.items {
			items[i] = item.native()
		}
		return items
	case kindMap:
		fields := make(map[string]any, len(v.fields))
		for name, field := range v.fields {
			fields[name] = field.native()
		}
		return fields
	default:
		return v.text
	}
}

func fromNative(native any) Value {
	switch native := native.(type) {
	case string:
		return Text(native)
	case json.Number:
		return Literal(native.String())
	case bool:
		return Bool(native)
	case []any:
		return listOf(native, fromNative)
	case map[string]any:
		return mapOf(native, fromNative)
	}
	return Value{}
}

// MarshalJSON writes v as plain JSON, with numbers as they were typed.
func (v Value) MarshalJSON() ([]byte, error) { return []byte(v.json()), nil }

// UnmarshalJSON reads any JSON value.
func (v *Value) UnmarshalJSON(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var native any
	if err := decoder.Decode(&native); err != nil {
		return err
	}
	*v = fromNative(native)
	return nil
}
