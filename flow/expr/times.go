package expr

import (
	"cmp"
	"fmt"
	"time"

	"github.com/lestrrat-go/strftime"

	"github.com/jobflow/jobflow/flow/timetext"
)

var formats cache[*strftime.Strftime]

func toDuration(a []Value) (Value, error) {
	d, err := a[0].asDuration()
	return durationValue(d), err
}

func toTime(a []Value) (Value, error) {
	zone, err := timetext.Zone(optional(a, 1))
	if err != nil {
		return Value{}, err
	}
	t, err := a[0].asTime(zone)
	return timeValue(t), err
}

func compileFormat(format string) (*strftime.Strftime, error) {
	compiled, err := strftime.New(format, strftime.WithUnixSeconds('s'))
	if err != nil {
		return nil, fmt.Errorf("%q is not a time format; use codes such as %%Y, %%m, %%d, %%F, %%H, %%M and %%S, and %%%% for %%", format)
	}
	return compiled, nil
}

// formatTimes formats a time, or each time of a list.
func formatTimes(a []Value) (Value, error) {
	zone, errZone := timetext.Zone(optional(a, 2))
	format, errFormat := formats.get(a[1].String(), compileFormat)
	if err := cmp.Or(errZone, errFormat); err != nil {
		return Value{}, err
	}
	times := a[0].Flatten()
	if tooLong(len(times), len(a[1].String())) {
		return Value{}, errTooMuchWork
	}
	for i, value := range times {
		t, err := value.asTime(zone)
		if err != nil {
			return Value{}, err
		}
		times[i] = stringValue(format.FormatString(t.In(zone)))
	}
	if a[0].kind == kindList {
		return List(times...), nil
	}
	return times[0], nil
}

func listHours(a []Value) (Value, error) {
	return listTimes(a, func(from time.Time, n int) time.Time { return from.Add(time.Duration(n) * time.Hour) })
}

func listDays(a []Value) (Value, error) {
	return listTimes(a, func(from time.Time, n int) time.Time { return from.AddDate(0, 0, n) })
}

// listTimes lists the times from a[0] up to, but without, a[1].
func listTimes(a []Value, nth func(from time.Time, n int) time.Time) (Value, error) {
	zone, err := timetext.Zone(optional(a, 2))
	if err != nil {
		return Value{}, err
	}
	from, to, err := both(a[0], a[1], func(v Value) (time.Time, error) { return v.asTime(zone) })
	if err != nil {
		return Value{}, err
	}
	from = from.In(zone)
	if nth(from, MaxItems).Before(to) {
		return Value{}, fmt.Errorf("there are more than %d from %s to %s", MaxItems, a[0], a[1])
	}
	var times []Value
	for t := from; t.Before(to); t = nth(from, len(times)) {
		times = append(times, timeValue(t))
	}
	return List(times...), nil
}
