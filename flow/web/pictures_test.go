package web

import (
	"slices"
	"testing"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/journal"
	"github.com/jobflow/jobflow/infra/memory"
)

func TestTheCacheKeepsTheLatestRunsThatFit(t *testing.T) {
	cache := newPictures(memory.NewStore(), "s3://bucket/root", 10)
	for _, visit := range []struct {
		id      string
		records int
		want    []string
	}{{"a", 4, []string{"a"}}, {"b", 4, []string{"b", "a"}}, {"c", 4, []string{"c", "b"}}, {"unknown", 0, []string{"c", "b"}}, {"huge", 20, []string{"huge"}}} {
		if records := slices.Repeat([]history.Record{{Path: "a", Started: &history.Start{}}}, visit.records); visit.records > 0 {
			records[0] = history.Record{Submitted: &history.Submission{Flow: &flow.Flow{Steps: []flow.Step{{Name: "a", Run: flow.Command{Shell: "x"}}}}}}
			if err := journal.Open(cache.store, cache.root, visit.id).Append(t.Context(), records...); err != nil {
				t.Fatal(err)
			}
		}
		err := cache.with(t.Context(), visit.id, func(*picture) error { return nil })
		var held []string
		for _, p := range cache.recent {
			held = append(held, p.ID)
		}
		if (err != nil) != (visit.records == 0) || !slices.Equal(held, visit.want) {
			t.Errorf("after %s (%v) it holds %q, want %q", visit.id, err, held, visit.want)
		}
	}
}
