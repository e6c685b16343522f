// Package schedule says when a cron line next fires.
package schedule

import (
	"fmt"
	"strings"
	"time"

	cron "github.com/netresearch/go-cron"

	"github.com/jobflow/jobflow/flow/timetext"
)

// searchYears covers the longest wait for a date: 29 February on a given weekday.
const searchYears = 41

// Spec is a parsed schedule.
type Spec struct {
	every time.Duration
	// fields is matched against wall-clock times written as UTC, which has no
	// daylight saving; Next deals with that.
	fields *cron.SpecSchedule
	zone   *time.Location
	// fixedTime is set when neither the minute nor the hour starts with *.
	fixedTime bool
}

// Parse reads five cron fields, a name such as @daily, or @every and a duration.
// An empty timezone is UTC.
func Parse(line, timezone string) (Spec, error) {
	zone, err := timetext.Zone(timezone)
	if err != nil {
		return Spec{}, err
	}
	fields := strings.Fields(strings.ToLower(line))
	if len(fields) > 0 && fields[0] == "@every" {
		return parseEvery(strings.Join(fields[1:], ""))
	}
	if len(fields) == 1 {
		fields = strings.Fields(expandName(fields[0]))
	}
	if len(fields) != 5 || strings.Contains(line, "=") {
		return Spec{}, fmt.Errorf("%q is not a schedule; write five fields (minute hour day month weekday) as in \"30 2 * * *\", "+
			"or @hourly, @daily, @weekly, @monthly, @yearly or \"@every 30s\"", line)
	}
	parsed, err := parseFields(fields)
	if err != nil {
		return Spec{}, fmt.Errorf("%q is not a schedule: %w", line, err)
	}
	if parsed.Next(time.Unix(0, 0).UTC()).IsZero() {
		return Spec{}, fmt.Errorf("%q never fires: no date and time match it", line)
	}
	return Spec{fields: parsed, zone: zone, fixedTime: !isStar(fields[0]) && !isStar(fields[1])}, nil
}

func parseEvery(text string) (Spec, error) {
	every, err := timetext.ParseDuration(text)
	if err != nil {
		return Spec{}, fmt.Errorf("@every: %w", err)
	}
	if every < time.Second || every%time.Second != 0 {
		return Spec{}, fmt.Errorf("@every takes a whole number of seconds, 1s or more, not %s", text)
	}
	return Spec{every: every}, nil
}

func expandName(name string) string {
	return map[string]string{
		"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@midnight": "0 0 * * *", "@weekly": "0 0 * * 0",
		"@monthly": "0 0 1 * *", "@yearly": "0 0 1 1 *", "@annually": "0 0 1 1 *",
	}[name]
}

func isStar(field string) bool { return field[0] == '*' || field[0] == '?' }

func parseFields(fields []string) (*cron.SpecSchedule, error) {
	options := cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow
	// Cron's day rule: either day field may match, unless one starts with *.
	if !isStar(fields[2]) && !isStar(fields[4]) {
		options |= cron.DowOrDom
	}
	parsed, err := cron.MustNewParser(options).WithMaxSearchYears(searchYears).Parse("TZ=UTC " + strings.Join(fields, " "))
	if err != nil {
		return nil, err
	}
	return parsed.(*cron.SpecSchedule), nil
}

// Next returns the first tick later than after, in UTC. A fixed time of day fires
// once when the clocks repeat it, and at the change when they skip it. A line
// whose minute or hour starts with * follows the clocks as they are.
func (s Spec) Next(after time.Time) time.Time {
	if s.every > 0 {
		seconds := int64(s.every / time.Second)
		past := (after.Unix()%seconds + seconds) % seconds
		return time.Unix(after.Unix()-past+seconds, 0).UTC()
	}
	from := after.Truncate(time.Second).Add(time.Second).In(s.zone)
	for limit := from.AddDate(searchYears, 0, 0); from.Before(limit); {
		start, end := from.ZoneBounds()
		if !end.IsZero() && !end.After(from) {
			// ZoneBounds ends a leap year a day early.
			end = end.Add(24 * time.Hour)
		}
		if tick := s.firstFrom(from, start); end.IsZero() || tick.Before(end) {
			return tick.UTC()
		}
		from = end
	}
	return time.Time{}
}

// firstFrom returns the first tick at or after from, if the offset that began at start were to last.
func (s Spec) firstFrom(from, start time.Time) time.Time {
	wall := from.UTC().Add(offset(from))
	if s.fixedTime && !start.IsZero() {
		// Go on from where the clocks stood before they changed.
		stood := start.UTC().Add(offset(start.Add(-time.Second)))
		if from.Equal(start) || stood.After(wall) {
			wall = stood
		}
	}
	tick := s.fields.Next(wall.Add(-time.Second)).Add(-offset(from))
	if tick.Before(from) {
		return from
	}
	return tick
}

func offset(t time.Time) time.Duration {
	_, seconds := t.Zone()
	return time.Duration(seconds) * time.Second
}
