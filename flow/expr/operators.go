package expr

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"
)

// MaxItems is the longest range, and the most hours or days in a list.
const MaxItems = 1_000_000

// operate applies a binary operator that needs both of its operands.
func operate(operator string, a, b Value) (Value, error) {
	switch operator {
	case "==", "!=":
		return Bool(same(a, b) == (operator == "==")), nil
	case "<", "<=", ">", ">=":
		order, err := compare(a, b)
		return Bool(strings.Contains(operator, []string{"<", "=", ">"}[order+1])), err
	case "in":
		return contains(b, a)
	case "contains":
		return contains(a, b)
	case "startsWith", "endsWith", "matches":
		return matchText(operator, a, b)
	case "..":
		return span(a, b)
	case "+":
		return add(a, b)
	}
	if a.kind == kindDuration || b.kind == kindDuration {
		return durationArithmetic(operator, a, b)
	}
	result, err := arithmetic(operator, a, b)
	if err != nil && operator == "-" {
		if x, y, notTimes := both(a, b, utcTime); notTimes == nil {
			return durationValue(x.Sub(y)), nil
		}
	}
	return result, err
}

// same compares text with text exactly, and with anything else as what the text spells.
func same(a, b Value) bool {
	switch {
	case !a.isScalar() || !b.isScalar():
		return a.kind == b.kind && slices.EqualFunc(a.items, b.items, same) && maps.EqualFunc(a.fields, b.fields, same)
	case a.kind == kindBool || b.kind == kindBool:
		x, y, err := both(a, b, Value.asBool)
		return err == nil && x == y
	case a.kind == kindDuration || b.kind == kindDuration:
		x, y, err := both(a, b, Value.asDuration)
		return err == nil && x == y
	case a.kind == kindNumber || b.kind == kindNumber:
		x, okA := a.number()
		y, okB := b.number()
		return okA && okB && x.compare(y) == 0
	}
	return a.text == b.text
}

// compare orders two values as durations, numbers, times or text: the first that both are.
func compare(a, b Value) (int, error) {
	if a.kind == kindDuration || b.kind == kindDuration {
		x, y, err := both(a, b, Value.asDuration)
		return cmp.Compare(x, y), err
	}
	if x, y, err := both(a, b, Value.asNumber); err == nil || !a.IsText() || !b.IsText() {
		return x.compare(y), err
	}
	if x, y, err := both(a, b, utcTime); err == nil {
		return x.Compare(y), nil
	}
	return strings.Compare(a.text, b.text), nil
}

func contains(whole, part Value) (Value, error) {
	switch whole.kind {
	case kindList:
		return Bool(slices.ContainsFunc(whole.items, func(item Value) bool { return same(item, part) })), nil
	case kindMap:
		_, found := whole.fields[part.String()]
		return Bool(found), nil
	default:
		text, sought, err := both(whole, part, Value.asText)
		return Bool(strings.Contains(text, sought)), err
	}
}

func matchText(operator string, a, b Value) (Value, error) {
	text, pattern, err := both(a, b, Value.asText)
	switch {
	case err != nil:
		return Value{}, err
	case operator == "startsWith":
		return Bool(strings.HasPrefix(text, pattern)), nil
	case operator == "endsWith":
		return Bool(strings.HasSuffix(text, pattern)), nil
	}
	compiled, err := patterns.get(pattern, regexp.Compile)
	if err != nil {
		return Value{}, err
	}
	return Bool(compiled.MatchString(text)), nil
}

func span(a, b Value) (Value, error) {
	first, last, err := both(a, b, Value.asInt)
	if err != nil {
		return Value{}, err
	}
	if last-first >= MaxItems {
		return Value{}, fmt.Errorf("%d..%d has more than %d items", first, last, MaxItems)
	}
	items := make([]Value, max(0, last-first+1))
	for i := range items {
		items[i] = Int(first + i)
	}
	return List(items...), nil
}

// add sums numbers, and joins lists or text. Typed text that spells a number is
// summed, unless the other side is quoted.
func add(a, b Value) (Value, error) {
	_, aNumeric := a.number()
	_, bNumeric := b.number()
	quoted := a.kind == kindString || b.kind == kindString
	hasNumber := a.kind == kindNumber || b.kind == kindNumber
	switch {
	case a.kind == kindList && b.kind == kindList:
		return List(slices.Concat(a.items, b.items)...), nil
	case a.kind == kindDuration || b.kind == kindDuration:
		return durationArithmetic("+", a, b)
	case aNumeric && bNumeric && (hasNumber || !quoted), hasNumber && !quoted:
		return arithmetic("+", a, b)
	}
	x, y, err := both(a, b, Value.asText)
	return stringValue(x + y), err
}

func arithmetic(operator string, a, b Value) (Value, error) {
	x, y, err := both(a, b, Value.asNumber)
	if err != nil {
		return Value{}, err
	}
	if y.real == 0 && (operator == "/" || operator == "%") {
		return Value{}, errors.New("division by zero")
	}
	var result number
	switch operator {
	case "+":
		result = number{x.whole + y.whole, x.real + y.real, true}
	case "-":
		result = number{x.whole - y.whole, x.real - y.real, true}
	case "*":
		result = number{x.whole * y.whole, x.real * y.real, true}
	case "%":
		result = number{x.whole % cmp.Or(y.whole, 1), math.Mod(x.real, y.real), true}
	case "/":
		result.real = x.real / y.real
	default:
		result.real = math.Pow(x.real, y.real)
	}
	const noOverflow = 9e18
	if result.isWhole && x.isWhole && y.isWhole && math.Abs(result.real) < noOverflow {
		return Int(result.whole), nil
	}
	return realValue(result.real)
}

// durationArithmetic applies an operator to a duration and a time, a duration or a number.
func durationArithmetic(operator string, a, b Value) (Value, error) {
	if b.kind != kindDuration && (operator == "+" || operator == "*") {
		a, b = b, a
	}
	if a.kind != kindDuration && (operator == "+" || operator == "-") {
		return shift(a, operator, b)
	}
	x, y := nanoseconds(a), nanoseconds(b)
	twoDurations := a.kind == b.kind
	switch {
	case twoDurations && operator == "/":
		return arithmetic(operator, x, y)
	case twoDurations && (operator == "+" || operator == "-"),
		!twoDurations && (operator == "*" || operator == "/" && a.kind == kindDuration):
		result, err := arithmetic(operator, x, y)
		n, _ := result.number()
		if math.Abs(n.real) >= math.MaxInt64 {
			return Value{}, errors.New("the duration is too long")
		}
		return durationValue(time.Duration(n.real)), err
	}
	return Value{}, fmt.Errorf("%s %s %s has no meaning", a.describe(), operator, b.describe())
}

// nanoseconds turns a duration into a number, and leaves any other value alone.
func nanoseconds(v Value) Value {
	if d, err := v.asDuration(); v.kind == kindDuration && err == nil {
		return Int(d.Nanoseconds())
	}
	return v
}

func shift(moment Value, operator string, by Value) (Value, error) {
	t, errTime := utcTime(moment)
	d, errDuration := by.asDuration()
	if operator == "-" {
		d = -d
	}
	return timeValue(t.Add(d)), cmp.Or(errTime, errDuration)
}
