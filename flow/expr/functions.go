package expr

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"path"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"
)

// function is something that an expression can call.
type function struct {
	usage       string
	least, most int
	call        func(arguments []Value) (Value, error)
	// iterates gives call a list, and the list of what the predicate gave for each item.
	iterates bool
	// samples stand in for the arguments that are not literal, to try a call when it is compiled.
	samples []string
}

// define reads the number of arguments from usage, in which ? marks an optional one and ... any number.
func define(usage string, call func([]Value) (Value, error), samples ...string) function {
	f := function{usage: usage, call: call, samples: samples, iterates: strings.Contains(usage, "#")}
	if usage != "" {
		f.most = strings.Count(usage, ",") + 1
	}
	f.least = f.most - strings.Count(usage, "?")
	if strings.HasSuffix(usage, "...") {
		f.most = math.MaxInt
	}
	return f
}

var functions = sync.OnceValue(func() map[string]function {
	const sampleTime = "2027-01-02"
	return map[string]function{
		"failed": define("", nil), // The evaluator answers from its scope.
		"always": define("", func([]Value) (Value, error) { return Bool(true), nil }),

		"duration": define("text", toDuration, "1h"),
		"date":     define("text, zone?", toTime, sampleTime, "UTC"),
		"strftime": define("time, format, zone?", formatTimes, sampleTime, "%F", "UTC"),
		"hours":    define("from, to", listHours),
		"days":     define("from, to, zone?", listDays),

		"int":   define("number", onNumber(math.Trunc)),
		"float": define("number", onNumber(func(f float64) float64 { return f })),
		"abs":   define("number", onNumber(math.Abs)),
		"ceil":  define("number", onNumber(math.Ceil)),
		"floor": define("number", onNumber(math.Floor)),
		"round": define("number", onNumber(math.Round)),
		"min":   define("values...", extreme(-1)),
		"max":   define("values...", extreme(1)),
		"mean":  define("values...", mean),

		"string":     define("value", func(a []Value) (Value, error) { return stringValue(a[0].String()), nil }),
		"upper":      define("text", onText(func(t []string) string { return strings.ToUpper(t[0]) })),
		"lower":      define("text", onText(func(t []string) string { return strings.ToLower(t[0]) })),
		"trim":       define("text", onText(func(t []string) string { return strings.TrimSpace(t[0]) })),
		"trimPrefix": define("text, prefix", onText(func(t []string) string { return strings.TrimPrefix(t[0], t[1]) })),
		"trimSuffix": define("text, suffix", onText(func(t []string) string { return strings.TrimSuffix(t[0], t[1]) })),
		"basename":   define("path", onText(func(t []string) string { return path.Base(t[0]) })),
		"dirname":    define("path", onText(func(t []string) string { return dirname(t[0]) })),
		"replace":    define("text, old, new", replace),
		"pad":        define("number, width", pad),
		"split":      define("text, separator", split),
		"join":       define("list, separator?", join),
		"toJSON":     define("value", func(a []Value) (Value, error) { return stringValue(a[0].json()), nil }),
		"fromJSON":   define("text", fromJSON),

		"len":     define("value", length),
		"first":   define("list", func(a []Value) (Value, error) { return a[0].at(Int(0)) }),
		"last":    define("list", func(a []Value) (Value, error) { return a[0].at(Int(-1)) }),
		"flatten": define("list", func(a []Value) (Value, error) { return List(a[0].Flatten()...), nil }),
		"concat":  define("lists...", concat),
		"reverse": define("list", onList(reversed)),
		"sort":    define("list", onList(sorted)),
		"uniq":    define("list", onList(unique)),
		"keys":    define("map", onFields(func(name string, _ Value) Value { return Text(name) })),
		"values":  define("map", onFields(func(_ string, field Value) Value { return field })),

		"map":    define("list, expression of #", func(a []Value) (Value, error) { return a[1], nil }),
		"sum":    define("list, expression of #?", func(a []Value) (Value, error) { return sum(a[1].Flatten()) }),
		"filter": define("list, test of #", onMatches(func(hits []Value, _ int) Value { return List(hits...) })),
		"count":  define("list, test of #", onMatches(func(hits []Value, _ int) Value { return Int(len(hits)) })),
		"all":    define("list, test of #", onMatches(func(hits []Value, of int) Value { return Bool(len(hits) == of) })),
		"any":    define("list, test of #", onMatches(func(hits []Value, _ int) Value { return Bool(len(hits) > 0) })),
		"none":   define("list, test of #", onMatches(func(hits []Value, _ int) Value { return Bool(len(hits) == 0) })),
	}
})

func onNumber(f func(float64) float64) func([]Value) (Value, error) {
	return func(a []Value) (Value, error) {
		n, err := a[0].asNumber()
		switch {
		case err != nil:
			return Value{}, err
		case n.isWhole && f(n.real) == n.real:
			return Int(n.whole), nil
		}
		return realValue(f(n.real))
	}
}

var errEmptyList = errors.New("the list is empty")

func extreme(sign int) func([]Value) (Value, error) {
	return func(a []Value) (Value, error) {
		values := List(a...).Flatten()
		if len(values) == 0 {
			return Value{}, errEmptyList
		}
		best := values[0]
		for _, value := range values[1:] {
			order, err := compare(value, best)
			if err != nil {
				return Value{}, err
			}
			if order == sign {
				best = value
			}
		}
		return best, nil
	}
}

func sum(values []Value) (Value, error) {
	total := Int(0)
	for _, value := range values {
		var err error
		if total, err = arithmetic("+", total, value); err != nil {
			return Value{}, err
		}
	}
	return total, nil
}

func mean(a []Value) (Value, error) {
	values := List(a...).Flatten()
	if len(values) == 0 {
		return Value{}, errEmptyList
	}
	total, err := sum(values)
	if err != nil {
		return Value{}, err
	}
	return arithmetic("/", total, Int(len(values)))
}

func texts(values []Value) ([]string, error) {
	result := make([]string, len(values))
	for i, value := range values {
		var err error
		if result[i], err = value.asText(); err != nil {
			return nil, err
		}
	}
	return result, nil
}

func onText(f func([]string) string) func([]Value) (Value, error) {
	return func(a []Value) (Value, error) {
		t, err := texts(a)
		if err != nil {
			return Value{}, err
		}
		return stringValue(f(t)), nil
	}
}

// dirname does not clean the path, which would break s3://.
func dirname(location string) string {
	folder, _ := path.Split(strings.TrimRight(location, "/"))
	if len(folder) > 1 {
		return strings.TrimSuffix(folder, "/")
	}
	return path.Dir(strings.TrimSuffix(location, "/"))
}

// tooLong tells, before it is built, that count pieces of a size pass the limit.
func tooLong(count, size int) bool { return count*size > maxWork*bytesPerUnit }

func replace(a []Value) (Value, error) {
	t, err := texts(a)
	switch {
	case err != nil:
		return Value{}, err
	case tooLong(strings.Count(t[0], t[1]), len(t[2])):
		return Value{}, errTooMuchWork
	}
	return stringValue(strings.ReplaceAll(t[0], t[1], t[2])), nil
}

func pad(a []Value) (Value, error) {
	n, width, err := both(a[0], a[1], Value.asInt)
	if err != nil {
		return Value{}, err
	}
	const widest = 100
	if width < 0 || width > widest {
		return Value{}, fmt.Errorf("the width must be from 0 to %d", widest)
	}
	return stringValue(fmt.Sprintf("%0*d", width, n)), nil
}

func split(a []Value) (Value, error) {
	text, separator, err := both(a[0], a[1], Value.asText)
	switch {
	case err != nil || text == "":
		return List(), err
	case strings.Count(text, separator) >= MaxItems:
		return Value{}, errTooMuchWork
	}
	return listOf(strings.Split(text, separator), Text), nil
}

func join(a []Value) (Value, error) {
	items, err := a[0].asList()
	if err != nil {
		return Value{}, err
	}
	separator := optional(a, 1)
	if tooLong(len(items), len(separator)) {
		return Value{}, errTooMuchWork
	}
	t, err := texts(a[0].Flatten())
	return stringValue(strings.Join(t, separator)), err
}

// optional returns argument i as text, or "" if it was left out.
func optional(a []Value, i int) string {
	if i < len(a) {
		return a[i].String()
	}
	return ""
}

func fromJSON(a []Value) (Value, error) {
	text := a[0].String()
	if strings.Count(text, ",") >= MaxItems {
		return Value{}, errTooMuchWork
	}
	var value Value
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		return Value{}, fmt.Errorf("%s is not JSON: %w", a[0].describe(), err)
	}
	return value, nil
}

func length(a []Value) (Value, error) {
	return Int(len(a[0].items) + len(a[0].fields) + utf8.RuneCountInString(a[0].text)), nil
}

func concat(a []Value) (Value, error) {
	var joined []Value
	for _, list := range a {
		items, err := list.asList()
		if err != nil {
			return Value{}, err
		}
		joined = append(joined, items...)
	}
	return List(joined...), nil
}

// onList gives f a copy of a list's items.
func onList(f func([]Value) ([]Value, error)) func([]Value) (Value, error) {
	return func(a []Value) (Value, error) {
		items, err := a[0].asList()
		if err == nil {
			items, err = f(slices.Clone(items))
		}
		return List(items...), err
	}
}

func reversed(items []Value) ([]Value, error) {
	slices.Reverse(items)
	return items, nil
}

// sorted orders numbers by size if all the items are numbers, and else by their text.
func sorted(items []Value) ([]Value, error) {
	if slices.ContainsFunc(items, func(item Value) bool { _, numeric := item.number(); return !numeric }) {
		_, err := texts(items)
		slices.SortStableFunc(items, func(a, b Value) int { return strings.Compare(a.text, b.text) })
		return items, err
	}
	slices.SortStableFunc(items, func(a, b Value) int {
		x, _ := a.number()
		y, _ := b.number()
		return x.compare(y)
	})
	return items, nil
}

func unique(items []Value) ([]Value, error) {
	seen := make(map[string]bool, len(items))
	return slices.DeleteFunc(items, func(item Value) bool {
		text := item.String()
		repeated := seen[text]
		seen[text] = true
		return repeated
	}), nil
}

func onFields(pick func(name string, field Value) Value) func([]Value) (Value, error) {
	return func(a []Value) (Value, error) {
		if a[0].kind != kindMap {
			return Value{}, fmt.Errorf("%s is not a map", a[0].describe())
		}
		return listOf(slices.Sorted(maps.Keys(a[0].fields)), func(name string) Value { return pick(name, a[0].fields[name]) }), nil
	}
}

func onMatches(f func(hits []Value, of int) Value) func([]Value) (Value, error) {
	return func(a []Value) (Value, error) {
		var hits []Value
		for i, result := range a[1].items {
			hit, err := result.asBool()
			if err != nil {
				return Value{}, err
			}
			if hit {
				hits = append(hits, a[0].items[i])
			}
		}
		return f(hits, len(a[0].items)), nil
	}
}
