// Package timetext reads and writes durations, times and zones as people type them.
package timetext

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // Workers and containers often have no zone files.
)

const day = 24 * time.Hour

// ParseDuration reads Go's durations, which may start with weeks and days: 90s, 1h30m, 7d, 2w.
func ParseDuration(text string) (time.Duration, error) {
	invalid := fmt.Errorf("%q is not a duration; write one like 90s, 15m, 2h or 7d", text)
	rest, negative := strings.CutPrefix(strings.ReplaceAll(text, " ", ""), "-")
	if rest == "" || strings.ContainsAny(rest, "+-") {
		return 0, invalid
	}
	var total time.Duration
	for _, unit := range []struct {
		suffix string
		length time.Duration
	}{{"w", 7 * day}, {"d", day}} {
		if count, after, found := strings.Cut(rest, unit.suffix); found {
			n, err := strconv.ParseFloat(count, 64)
			if fits := n*float64(unit.length) < math.MaxInt64/2; err != nil || !fits {
				return 0, invalid
			}
			total, rest = total+time.Duration(n*float64(unit.length)), after
		}
	}
	if rest != "" {
		short, err := time.ParseDuration(rest)
		if total += short; err != nil || total < 0 {
			return 0, invalid
		}
	}
	if negative {
		return -total, nil
	}
	return total, nil
}

// FormatDuration writes a duration without its empty units: 2h, not 2h0m0s.
func FormatDuration(d time.Duration) string {
	text := d.String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

// ParseTime reads RFC 3339 or a leading part of it, down to the date. A time
// that names no offset is in zone.
func ParseTime(text string, zone *time.Location) (time.Time, error) {
	standard := strings.Replace(strings.TrimSpace(text), " ", "T", 1)
	for _, layout := range []string{
		time.RFC3339, time.DateOnly, "2006-01-02T15:04:05", "2006-01-02T15:04Z07:00", "2006-01-02T15:04", "2006-01-02T15", "20060102",
	} {
		if t, err := time.ParseInLocation(layout, standard, zone); err == nil {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("%q is not a time; write one like 2027-01-02 or 2027-01-02T15:04:05Z", text)
}

// zones spares each of a fan-out's items from reading the same zone file.
var zones sync.Map

// Zone returns the IANA time zone of that name; the empty name is UTC.
func Zone(name string) (*time.Location, error) {
	if zone, ok := zones.Load(name); ok {
		return zone.(*time.Location), nil
	}
	zone, err := time.LoadLocation(name)
	// The machine's own zone would make servers disagree.
	if err != nil || zone == time.Local {
		return nil, fmt.Errorf("%q is not a time zone; write one like UTC, Europe/Paris or America/New_York", name)
	}
	zones.Store(name, zone)
	return zone, nil
}
