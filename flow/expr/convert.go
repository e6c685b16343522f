package expr

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/jobflow/jobflow/flow/timetext"
)

// number keeps whole numbers exact, since counters and ids outgrow a float64.
type number struct {
	whole   int64
	real    float64
	isWhole bool
}

func (n number) compare(other number) int {
	if n.isWhole && other.isWhole {
		return cmp.Compare(n.whole, other.whole)
	}
	return cmp.Compare(n.real, other.real)
}

// realValue writes f with no exponent where that is short, as commands expect.
func realValue(f float64) (Value, error) {
	size := math.Abs(f)
	switch {
	case math.IsNaN(f) || math.IsInf(f, 0):
		return Value{}, errors.New("the result is not a finite number")
	case size == 0:
		return Int(0), nil
	case size < 1e-9 || size >= 1e21:
		return Value{kind: kindNumber, text: strconv.FormatFloat(f, 'g', -1, 64)}, nil
	}
	return Value{kind: kindNumber, text: strconv.FormatFloat(f, 'f', -1, 64)}, nil
}

func (v Value) number() (number, bool) {
	if v.kind != kindText && v.kind != kindString && v.kind != kindNumber {
		return number{}, false
	}
	text := strings.TrimSpace(v.text)
	if whole, err := strconv.ParseInt(text, 10, 64); err == nil {
		return number{whole: whole, real: float64(whole), isWhole: true}, true
	}
	f, err := strconv.ParseFloat(text, 64)
	return number{real: f}, err == nil && !math.IsNaN(f) && !strings.Contains(text, "_")
}

func (v Value) asNumber() (number, error) {
	n, ok := v.number()
	if !ok {
		return n, fmt.Errorf("%s is not a number", v.describe())
	}
	return n, nil
}

func (v Value) asInt() (int, error) {
	const exact = 1 << 53
	n, ok := v.number()
	if !ok || n.real != math.Trunc(n.real) || math.Abs(n.real) >= exact {
		return 0, fmt.Errorf("%s is not a whole number", v.describe())
	}
	return int(n.real), nil
}

func (v Value) asBool() (bool, error) {
	switch strings.ToLower(strings.TrimSpace(v.text)) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	case "1", "0":
		if v.kind == kindText {
			return strings.Contains(v.text, "1"), nil
		}
	}
	return false, fmt.Errorf("%s is neither true nor false; compare it with something", v.describe())
}

func (v Value) asText() (string, error) {
	if !v.isScalar() {
		return "", fmt.Errorf("%s is not text", v.describe())
	}
	return v.text, nil
}

func (v Value) asList() ([]Value, error) {
	if v.kind != kindList {
		return nil, fmt.Errorf("%s is not a list", v.describe())
	}
	return v.items, nil
}

func (v Value) asTime(zone *time.Location) (time.Time, error) {
	return timetext.ParseTime(v.String(), zone)
}

func (v Value) asDuration() (time.Duration, error) { return timetext.ParseDuration(v.String()) }

// both converts the two operands of an operator.
func both[T any](a, b Value, convert func(Value) (T, error)) (T, T, error) {
	x, errA := convert(a)
	y, errB := convert(b)
	return x, y, cmp.Or(errA, errB)
}

func utcTime(v Value) (time.Time, error) { return v.asTime(time.UTC) }
