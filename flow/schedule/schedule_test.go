package schedule_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/jobflow/jobflow/flow/schedule"
)

func TestNext(t *testing.T) {
	const newYork = "America/New_York"
	for _, c := range []struct{ name, line, zone, after, want string }{
		{"UTC by default", "30 2 * * *", "", "2027-01-01T02:30Z", "2027-01-02T02:30Z 2027-01-03T02:30Z"},
		{"a skipped time fires at the change", "30 2 * * *", newYork, "2027-03-13T12:00-05:00", "2027-03-14T03:00-04:00 2027-03-15T02:30-04:00"},
		{"a repeated time fires once", "30 1 * * *", newYork, "2027-11-06T12:00-04:00", "2027-11-07T01:30-04:00 2027-11-08T01:30-05:00"},
		{"also from inside the repeat", "30 1 * * *", newYork, "2027-11-07T01:10-05:00", "2027-11-08T01:30-05:00"},
		{"an interval goes on through the repeat", "*/15 * * * *", newYork, "2027-11-07T01:30-04:00",
			"2027-11-07T01:45-04:00 2027-11-07T01:00-05:00 2027-11-07T01:15-05:00 2027-11-07T01:30-05:00 2027-11-07T01:45-05:00 2027-11-07T02:00-05:00"},
		{"and through the gap", "30 * * * *", newYork, "2027-03-14T01:00-05:00", "2027-03-14T01:30-05:00 2027-03-14T03:30-04:00"},
		{"a skipped midnight", "@daily", "America/Havana", "2027-03-13T12:00-05:00", "2027-03-14T01:00-04:00 2027-03-15T00:00-04:00"},
		{"the end of a leap year", "0 12 * * *", newYork, "2040-12-30T13:00-05:00", "2040-12-31T12:00-05:00 2041-01-01T12:00-05:00"},
		{"the 13th or a Friday", "0 0 13 * FRI", "", "2027-01-07T00:00Z", "2027-01-08T00:00Z 2027-01-13T00:00Z 2027-01-15T00:00Z"},
		{"a day field with * narrows", "0 0 */2 * fri", "", "2027-01-01T00:00Z", "2027-01-15T00:00Z 2027-01-29T00:00Z"},
		{"Sunday as 7", "0 0 * * 6-7", "", "2027-01-01T00:00Z", "2027-01-02T00:00Z 2027-01-03T00:00Z 2027-01-09T00:00Z"},
		{"names", "0 9 * Feb,MAR mon-tue", "", "2027-01-01T00:00Z", "2027-02-01T09:00Z 2027-02-02T09:00Z 2027-02-08T09:00Z"},
		{"eight years between leap days", "0 0 29 2 *", "Europe/Paris", "2096-03-01T00:00Z", "2104-02-29T00:00+01:00"},
		{"weekly", "@weekly", "", "2027-01-01T00:00Z", "2027-01-03T00:00Z"},
		{"every is aligned to the epoch", "@every 7m", newYork, "1970-01-01T00:08Z", "1970-01-01T00:14Z 1970-01-01T00:21Z"},
	} {
		t.Run(c.name, func(t *testing.T) {
			spec, err := schedule.Parse(c.line, c.zone)
			if err != nil {
				t.Fatal(err)
			}
			tick := moment(t, c.after)
			for want := range strings.FieldsSeq(c.want) {
				if tick = spec.Next(tick); !tick.Equal(moment(t, want)) {
					t.Fatalf("got %v, want %s", tick, want)
				}
			}
		})
	}
}

func moment(t *testing.T, text string) time.Time {
	t.Helper()
	parsed, err := time.Parse("2006-01-02T15:04Z07:00", text)
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func TestParseRefuses(t *testing.T) {
	for _, c := range []struct{ line, zone, want string }{
		{"", "", "five fields"},
		{"0 0 0 * * *", "", "five fields"},
		{"@reboot", "", "five fields"},
		{"60 * * * *", "", "not a schedule"},
		{"*/0 * * * *", "", "not a schedule"},
		{", * * * *", "", "never fires"},
		{"0 0 31 4,6 *", "", "never fires"},
		{"@every 500ms", "", "whole number of seconds"},
		{"@every often", "", "not a duration"},
		{"@daily", "Mars/Olympus", "not a time zone"},
		{"@daily", "Local", "not a time zone"},
	} {
		if _, err := schedule.Parse(c.line, c.zone); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q in %q: got %v, want %q", c.line, c.zone, err, c.want)
		}
	}
}

// TestNextMatchesAClockWatcher compares Next with a daemon that looks at the clock each minute.
func TestNextMatchesAClockWatcher(t *testing.T) {
	minutes := map[string][]int{"0": {0}, "15,45": {15, 45}, "*/20": {0, 20, 40}}
	hours := map[string][]int{"0": {0}, "2": {2}, "1-3": {1, 2, 3}, "23": {23}, "*/6": {0, 6, 12, 18}}
	rapid.Check(t, func(t *rapid.T) {
		minute := rapid.SampledFrom([]string{"0", "15,45", "*/20"}).Draw(t, "minute")
		hour := rapid.SampledFrom([]string{"0", "2", "1-3", "23", "*/6"}).Draw(t, "hour")
		name := rapid.SampledFrom([]string{"America/New_York", "Europe/Paris", "Australia/Lord_Howe", "America/Santiago"}).Draw(t, "zone")
		spec, err := schedule.Parse(minute+" "+hour+" * * *", name)
		if err != nil {
			t.Fatal(err)
		}
		zone, _ := time.LoadLocation(name)
		_, change := time.Date(2027, time.Month(rapid.IntRange(1, 24).Draw(t, "month")), 1, 0, 0, 0, 0, zone).ZoneBounds()
		matches := func(wall time.Time) bool {
			return slices.Contains(minutes[minute], wall.Minute()) && slices.Contains(hours[hour], wall.Hour())
		}
		wallOf := func(now time.Time) time.Time {
			_, offset := now.Zone()
			return now.UTC().Add(time.Duration(offset) * time.Second)
		}
		now := change.Add(-26 * time.Hour)
		latest := wallOf(now)
		for range 52 * 60 {
			before := now
			now = now.Add(time.Minute)
			due := false
			for ; latest.Before(wallOf(now)); due = due || matches(latest) {
				latest = latest.Add(time.Minute)
			}
			if minute[0] == '*' || hour[0] == '*' {
				due = matches(wallOf(now))
			}
			if next := spec.Next(before); next.Equal(now) != due || next.Before(now) {
				t.Fatalf("after %v: got %v, but due in a minute is %v", before, next.In(zone), due)
			}
		}
	})
}
