package shuffle

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/infra/memory"
)

// sampleRun returns the bytes of a run of so many records, which alternate between partitions.
func sampleRun(t failer, records, partitions int) []byte {
	sorter := NewSorter(make([]byte, 1<<20), partitions, "")
	for i := range records {
		must(t, sorter.Add(i%partitions, fmt.Append(nil, "key", i), []byte("value"), int64(1+i%2)))
	}
	return storeRun(t, nil, "", task.Layout{Readers: 1, Width: partitions, Inline: 1 << 20}, sorter.Sorted()).Data
}

func stored(t *testing.T, store infra.Store, index int, data []byte, length int) task.Segment {
	name := fmt.Sprint(index)
	_, err := store.Put(t.Context(), infra.Join(folder, name), data, infra.Write{})
	must(t, err)
	return task.Segment{From: task.Ref{Stage: 1, Index: index}, Object: name, Length: int64(length)}
}

func expectLost(t *testing.T, err error, segments ...task.Segment) {
	t.Helper()
	if err == nil {
		t.Fatal("the damage went unnoticed")
	}
	f := task.FailureOf(err, "")
	named := len(f.Missing) == len(segments) && !slices.ContainsFunc(segments, func(s task.Segment) bool { return !slices.Contains(f.Missing, s.From) })
	if f.Class != task.Lost || !named {
		t.Fatalf("%+v", f)
	}
}

func TestAnyDamageNamesTheTaskToRunAgain(t *testing.T) {
	store, data := memory.NewStore(), sampleRun(t, 6, 3)
	sound := stored(t, store, 0, data, len(data))
	for at := range data {
		flipped := slices.Clone(data)
		flipped[at] ^= 0x10
		for _, damaged := range [][]byte{flipped, data[:at]} {
			segment := stored(t, store, 1, damaged, len(data))
			_, err := fetch(store, []task.Segment{sound, segment}, 4096)
			expectLost(t, err, segment)
		}
	}
}

func TestAllMissingRunsAreNamedAtOnce(t *testing.T) {
	store, data := memory.NewStore(), sampleRun(t, 6, 1)
	for _, count := range []int{3, 2 * maxOpen} {
		segments := []task.Segment{stored(t, store, 0, data, len(data))}
		for i := 1; i < count; i++ {
			segments = append(segments, task.Segment{From: task.Ref{Index: i}, Object: "gone", Length: 100})
		}
		_, err := fetch(store, segments, 1<<20)
		expectLost(t, err, segments[1:]...)
	}
}

func TestNewerFormatIsRefused(t *testing.T) {
	data := sampleRun(t, 1, 1)
	binary.LittleEndian.PutUint16(data[10:], task.Format+1)
	binary.LittleEndian.PutUint32(data, checksum(data))
	_, err := fetch(nil, []task.Segment{{Data: data, Length: int64(len(data))}}, 4096)
	if f := task.FailureOf(err, ""); f.Class != task.Fatal || !strings.Contains(f.Message, "upgrade jobflow") {
		t.Errorf("%+v", f)
	}
}

// distantStore takes 20 ms to open an object, and counts those that are open.
type distantStore struct {
	infra.Store
	mu         sync.Mutex
	open, peak int
}

func (s *distantStore) count(change int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open += change
	s.peak = max(s.peak, s.open)
}

type countedBody struct {
	io.Reader
	store *distantStore
}

func (b countedBody) Close() error {
	b.store.count(-1)
	return nil
}

func (s *distantStore) Open(ctx context.Context, path string, r infra.Range) (io.ReadCloser, infra.Object, error) {
	s.count(1)
	time.Sleep(20 * time.Millisecond)
	body, object, err := s.Store.Open(ctx, path, r)
	return countedBody{body, s}, object, err
}

func TestRequestsOverlapAndStayBounded(t *testing.T) {
	for count, rounds := range map[int]time.Duration{maxOpen: 1, 10 * maxOpen: 10} {
		synctest.Test(t, func(t *testing.T) {
			store, data := &distantStore{Store: memory.NewStore()}, sampleRun(t, 10, 1)
			var segments []task.Segment
			for i := range count {
				segments = append(segments, stored(t, store, i, data, len(data)))
			}
			start := time.Now()
			rows, err := fetch(store, segments, 1<<20)
			must(t, err)
			if took := time.Since(start); len(rows) != 15*count || took > rounds*20*time.Millisecond || store.peak > maxOpen || store.open != 0 {
				t.Errorf("%d segments: %d rows in %s, with %d open at once and %d left open", count, len(rows), took, store.peak, store.open)
			}
		})
	}
}

// FuzzRun reads any bytes as a run, and as the records of a block whose checksum is right.
func FuzzRun(f *testing.F) {
	f.Add(sampleRun(f, 5, 2))
	f.Add(sampleRun(f, 5, 1)[headerSize:])
	f.Add([]byte("\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01\x00\x01"))
	f.Fuzz(func(t *testing.T, data []byte) {
		sealed := append(make([]byte, headerSize), data...)
		seal(sealed, 0)
		for _, run := range [][]byte{data, sealed} {
			fetcher := Fetch(t.Context(), nil, "", []task.Segment{{Data: run, Length: int64(len(run))}}, nil, func(int64) {})
			size := 0
			for fetcher.Next() {
				if size += len(fetcher.Key) + len(fetcher.Value); size > len(run) || fetcher.Count < 1 {
					t.Fatalf("%d bytes gave %d, and a count of %d", len(run), size, fetcher.Count)
				}
			}
			if err := fetcher.Err(); err != nil && task.FailureOf(err, "").Class == task.Transient {
				t.Fatalf("bad data passed for a fault of the store: %v", err)
			}
			fetcher.Close()
		}
	})
}
