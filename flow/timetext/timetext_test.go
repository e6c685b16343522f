package timetext_test

import (
	"testing"
	"time"

	"github.com/jobflow/jobflow/flow/timetext"
)

func TestDurations(t *testing.T) {
	for text, want := range map[string]string{"90s": "1m30s", "2h": "2h", "7d": "168h", "1.5d": "36h", "1w 1d 30m": "192h30m", "-1d": "-24h", "10m": "10m", "250ms": "250ms"} {
		if d, err := timetext.ParseDuration(text); err != nil || timetext.FormatDuration(d) != want {
			t.Errorf("%s: got %s, %v; want %s", text, timetext.FormatDuration(d), err, want)
		}
	}
	for _, text := range []string{"", "30", "d", "1h1d", "1d-1h", "1 day", "NaNd", "999999999d"} {
		if d, err := timetext.ParseDuration(text); err == nil {
			t.Errorf("%q: got %v, want an error", text, d)
		}
	}
}

func TestParseTime(t *testing.T) {
	zone := time.FixedZone("", 3600)
	for text, want := range map[string]string{
		"2027-01-02": "2027-01-01T23:00:00Z", "20270102": "2027-01-01T23:00:00Z",
		"2027-01-02 15:04": "2027-01-02T14:04:00Z", "2027-01-02T15:04:05-02:00": "2027-01-02T17:04:05Z",
	} {
		if got, err := timetext.ParseTime(text, zone); err != nil || got.UTC().Format(time.RFC3339) != want {
			t.Errorf("%s: got %v, %v; want %s", text, got, err, want)
		}
	}
	if got, err := timetext.ParseTime("01/02/2027", zone); err == nil {
		t.Errorf("got %v for an ambiguous date", got)
	}
}
