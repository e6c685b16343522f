package report

import (
	"fmt"
	"io"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/jobflow/jobflow/flow/gc"
)

// Collected writes what a pass of gc removed. After a dry run it names each thing.
func Collected(w io.Writer, collected gc.Report) {
	remove, expire := "removed", "expired"
	if collected.DryRun {
		remove, expire = "would remove", "would expire"
	}
	if len(collected.Removed) == 0 {
		fmt.Fprintln(w, "nothing to remove")
	}
	for _, sort := range []struct {
		kind       gc.Kind
		verb, noun string
	}{
		{gc.Expiry, expire, "unsuccessful run"}, {gc.Scratch, remove, "scratch folder"}, {gc.Upload, remove, "pending upload"},
		{gc.Queue, remove, "result queue"}, {gc.Run, remove, "old run"}, {gc.Artifact, remove, "staged file"},
		{gc.Notice, remove, "stale fleet notice"}, {gc.Cache, remove, "cached object"},
	} {
		items := slices.DeleteFunc(slices.Clone(collected.Removed), func(item gc.Item) bool { return item.Kind != sort.kind })
		if len(items) > 0 {
			collectedItems(w, sort.verb+" "+Count(len(items), sort.noun), items, collected.DryRun)
		}
	}
}

func collectedItems(w io.Writer, title string, items []gc.Item, named bool) {
	var bytes int64
	for _, item := range items {
		bytes += item.Bytes
	}
	if bytes > 0 {
		title += " (" + humanize.IBytes(uint64(bytes)) + ")"
	}
	if fmt.Fprintln(w, title); named {
		for _, item := range items {
			fmt.Fprintln(w, "  "+Line(item.Name))
		}
	}
}
