package client

import (
	"context"
	"io"

	"github.com/jobflow/jobflow/bootstrap/staging"
	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps/input"
)

// scriptSize is how much of a script is searched for the names of other files.
const scriptSize = 1 << 20

// stagedFiles looks at the files that a run staged, as they are now. Each is read once.
type stagedFiles struct {
	ctx          context.Context
	store        infra.Store
	stager       *staging.Stager
	hashes, text map[string]string
}

func (c *Client) stagedFiles(ctx context.Context, f *flow.Flow) *stagedFiles {
	return &stagedFiles{
		ctx: ctx, store: c.store, stager: staging.NewStager(c.store, string(c.root), f.Staging),
		hashes: map[string]string{}, text: map[string]string{},
	}
}

// Changed counts a file that cannot be read as changed.
func (s *stagedFiles) Changed(staged history.Staged) bool {
	if _, known := s.hashes[staged.Source]; !known {
		step := &flow.Step{Resources: flow.Resources{Files: []string{input.Escape(staged.Source) + "#file"}}}
		s.hashes[staged.Source] = ""
		if artifacts, err := s.stager.Describe(s.ctx, "/", step); err == nil && len(artifacts) == 1 {
			s.hashes[staged.Source] = artifacts[0].SHA256
		}
	}
	return staged.SHA256 != "" && s.hashes[staged.Source] != staged.SHA256
}

// Text is empty for a folder, or a file that cannot be read.
func (s *stagedFiles) Text(staged history.Staged) string {
	if _, known := s.text[staged.Source]; !known {
		s.text[staged.Source] = ""
		if body, _, err := s.store.Open(s.ctx, staged.Source, infra.Range{Length: scriptSize}); err == nil {
			defer body.Close()
			data, _ := io.ReadAll(body)
			s.text[staged.Source] = string(data)
		}
	}
	return s.text[staged.Source]
}
