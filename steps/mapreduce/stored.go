package mapreduce

import (
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps"
	"github.com/jobflow/jobflow/steps/hadoop"
)

// storedPlan is terse, because it may list a million files.
type storedPlan struct {
	Files  []storedFile `json:"files"`
	Ends   []int        `json:"ends"`
	Order  []int        `json:"order"`
	Staged bool         `json:"staged,omitempty"`
	Reuse  *reuse       `json:"reuse,omitempty"`
}

type storedFile struct {
	// The path is the first Shared bytes of the path before, then Rest.
	Shared   int           `json:"c,omitempty"`
	Rest     string        `json:"p"`
	Size     int64         `json:"s,omitempty"`
	Version  string        `json:"v,omitempty"`
	Origin   *infra.Object `json:"o,omitempty"`
	Entry    int           `json:"e,omitempty"`
	Digest   string        `json:"d,omitempty"`
	Withheld bool          `json:"w,omitempty"`
	// Changed is the change time of a local source, which its version leaves out.
	Changed int64 `json:"t,omitempty"`
	// Splits holds the lengths of the file's splits, which follow one another.
	Splits []int64 `json:"l,omitempty"`
}

// Encode implements steps.Plan.
func (p *plan) Encode() ([]byte, error) {
	stored := storedPlan{Files: make([]storedFile, len(p.files)), Ends: p.ends, Order: p.order, Staged: p.staged, Reuse: p.reuse}
	lengths := make([]int64, 0, len(p.splits))
	previous := ""
	for i := range p.files {
		file, first := &p.files[i], len(lengths)
		for len(lengths) < len(p.splits) && p.splits[len(lengths)].File == file {
			lengths = append(lengths, p.splits[len(lengths)].Length)
		}
		shared := sharedStart(previous, file.Path)
		stored.Files[i] = storedFile{
			Shared: shared, Rest: file.Path[shared:], Size: file.Size, Version: file.Version,
			Entry: file.Entry, Digest: file.Digest, Withheld: file.Withheld, Changed: file.Source().Changed, Splits: lengths[first:],
		}
		if file.Origin.Path != "" {
			stored.Files[i].Origin = &file.Origin
		}
		previous = file.Path
	}
	return task.Encode(stored)
}

// sharedStart stops at ASCII's end, so that it never cuts a character.
func sharedStart(a, b string) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] && a[n] < utf8.RuneSelf {
		n++
	}
	return n
}

var errDamagedPlan = errors.New("the job's stored splits are damaged")

// Restore implements steps.Kind.
func (k *kind) Restore(job *steps.Job, encoded []byte) (steps.Plan, error) {
	settings, err := hadoop.SettingsOf(&job.Step)
	if err != nil {
		return nil, err
	}
	stored, err := task.Decode[storedPlan](encoded)
	if err != nil {
		return nil, fmt.Errorf("read the job's splits: %w", err)
	}
	p := &plan{files: make([]task.File, len(stored.Files)), ends: stored.Ends, order: stored.Order, staged: stored.Staged, reuse: stored.Reuse}
	previous := ""
	for i, f := range stored.Files {
		if f.Shared < 0 || f.Shared > len(previous) {
			return nil, errDamagedPlan
		}
		previous = previous[:f.Shared] + f.Rest
		p.files[i] = task.File{Object: infra.Object{Path: previous, Size: f.Size, Version: f.Version}, Entry: f.Entry, Digest: f.Digest, Withheld: f.Withheld}
		if f.Origin != nil {
			p.files[i].Origin = *f.Origin
			p.files[i].Origin.Changed = f.Changed
		} else {
			p.files[i].Changed = f.Changed
		}
		var offset int64
		for _, length := range f.Splits {
			p.splits = append(p.splits, task.Split{File: &p.files[i], Offset: offset, Length: length, Aligned: settings.Split.Lines > 0})
			offset += length
		}
	}
	if bounds := append([]int{0}, p.ends...); !slices.IsSorted(bounds) || bounds[len(p.ends)] != len(p.splits) {
		return nil, errDamagedPlan
	}
	packs := slices.Compact(slices.Sorted(slices.Values(p.order)))
	if n := len(p.ends); len(p.order) != n || len(packs) != n || n > 0 && (packs[0] != 0 || packs[n-1] != n-1) {
		return nil, errDamagedPlan
	}
	if p.reducers = reducersOf(&settings, p.files); p.reuse != nil {
		p.reuse.name(&job.Step, p.splits)
	}
	p.derive(&settings)
	return p, nil
}
