package tasklog_test

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/jobflow/jobflow/flow/tasklog"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/infra/memory"
)

const path = "s3://bucket/log"

type fixture struct {
	*tasklog.Log
	t     *testing.T
	store infra.Store
}

func newLog(t *testing.T, secrets ...string) fixture {
	store := memory.NewStore()
	return fixture{tasklog.New(t.Context(), store, path, tasklog.NewMask(secrets)), t, store}
}

func (f fixture) read(from int64) (string, int64) {
	f.t.Helper()
	text, end, err := tasklog.Read(f.t.Context(), f.store, path, from)
	if err != nil {
		f.t.Fatal(err)
	}
	return string(text), end
}

func (f fixture) closeAndRead() string {
	f.t.Helper()
	if err := f.Close(); err != nil {
		f.t.Fatal(err)
	}
	text, _ := f.read(0)
	return text
}

func write(w io.Writer, texts ...string) {
	for _, text := range texts {
		_, _ = io.WriteString(w, text)
	}
}

func TestSecretsAreMaskedHoweverWritesAreCut(t *testing.T) {
	const longLine = 64 << 10
	rapid.Check(t, func(property *rapid.T) {
		words := rapid.SliceOf(rapid.SampledFrom([]string{"token", "token-and-more", "line one", "line two", " ", ".", "\n", "\r\n"})).Draw(property, "words")
		// The padding puts the words where a line with no end is passed on.
		padding := strings.Repeat("x", rapid.SampledFrom([]int{0, longLine - 20, longLine, longLine + 7}).Draw(property, "padding"))
		text := strings.Join(words, "")
		want := padding + strings.NewReplacer("token-and-more", "***", "token", "***", "line one", "***", "line two", "***").Replace(text)

		var echo strings.Builder
		log := newLog(t, "token", "token-and-more", "line one\r\n  line two\n", "")
		stream := log.Stream(&echo)
		for write(stream, padding); text != ""; {
			cut := rapid.IntRange(1, min(len(text), 9)).Draw(property, "cut")
			write(stream, text[:cut])
			text = text[cut:]
		}
		if write(stream, "!"); log.closeAndRead() != want+"!" || echo.String() != want+"!" {
			property.Fatalf("got %q, want %q", echo.String()[len(padding):], want[len(padding):])
		}
	})
}

func TestStreamsDoNotMixWithinALine(t *testing.T) {
	log := newLog(t)
	out, errs := log.Stream(nil), log.Stream(nil)
	write(out, "one ")
	write(errs, "warning\nunfinished")
	write(out, "line\n")
	if got, want := log.closeAndRead(), "warning\none line\nunfinished"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAFloodKeepsItsStartAndEnd(t *testing.T) {
	const first, last = 256 << 10, 768 << 10
	for name, format := range map[string]string{"lines": "%0999d\n", "one line": "%01000d"} {
		t.Run(name, func(t *testing.T) {
			var printed strings.Builder
			log := newLog(t, "secret")
			stream := io.MultiWriter(log.Stream(nil), &printed)
			for i := range 4000 {
				fmt.Fprintf(stream, format, i)
			}
			log.closeAndRead()
			all := printed.String()
			tail := len(all) - last
			gap := func(n int) string { return fmt.Sprintf("\n[%d bytes left out]\n", n) }
			for from, want := range map[int]string{
				-1: all[:first] + gap(tail-first) + all[tail:], first - 5: all[first-5:first] + gap(tail-first) + all[tail:],
				tail - 5: gap(5) + all[tail:], tail: all[tail:], len(all) - 5: all[len(all)-5:], len(all) + 5: "",
			} {
				if got, end := log.read(int64(from)); got != want || end != int64(len(all)) {
					t.Errorf("from %d: got %d bytes that end at %d, want %d that end at %d", from, len(got), end, len(want), len(all))
				}
			}
		})
	}
}

func TestARunningLogCanBeFollowed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, offset := newLog(t), int64(0)
		stream := log.Stream(nil)
		for i := range 100 {
			line, got := fmt.Sprintln("line", i), ""
			write(stream, line)
			time.Sleep(16 * time.Second)
			if got, offset = log.read(offset); got != line {
				t.Fatalf("got %q, want %q", got, line)
			}
		}
	})
}

func TestAnAttemptThatPrintsNothingHasNoLog(t *testing.T) {
	log := newLog(t)
	log.Stream(nil)
	closed := log.Close()
	if _, _, err := tasklog.Read(t.Context(), log.store, path, 0); closed != nil || !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("closing gave %v, and reading %v", closed, err)
	}
}

func TestOtherObjectsAreRefused(t *testing.T) {
	for stored, want := range map[string]string{
		"":                              "is not a log",
		"hello\n":                       "is not a log",
		"jobflow log 1 omitted -9\nabc": "is not a log",
		"jobflow log 99 of a new sort":  "upgrade jobflow",
	} {
		store := memory.NewStore()
		if _, err := store.Put(t.Context(), path, []byte(stored), infra.Write{}); err != nil {
			t.Fatal(err)
		}
		if _, _, err := tasklog.Read(t.Context(), store, path, 0); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", stored, err, want)
		}
	}
}
