package prepare_test

import (
	"context"
	"iter"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/machine"
	"github.com/jobflow/jobflow/flow/prepare"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/infra/memory"
	"github.com/jobflow/jobflow/steps"
	"github.com/jobflow/jobflow/steps/command"
)

const freshFolder = "s3://bucket/root/scratch/run/first"

// listCounter counts the listings of freshFolder.
type listCounter struct {
	infra.Store
	listings int
}

func (s *listCounter) List(ctx context.Context, folder string, l infra.Listing) iter.Seq2[infra.Object, error] {
	if folder == freshFolder {
		s.listings++
	}
	return s.Store.List(ctx, folder, l)
}

func put(t *testing.T, store infra.Store, folder string, names ...string) {
	t.Helper()
	for _, name := range names {
		if _, err := store.Put(t.Context(), infra.Join(folder, name), []byte(name), infra.Write{}); err != nil {
			t.Fatal(err)
		}
	}
}

func commandPreparer(store infra.Store) *prepare.Preparer {
	return prepare.New(store, "s3://bucket/root", "run", history.Submission{Flow: &flow.Flow{}, User: "user"}, steps.Kinds{Command: command.New(store)})
}

// inputOf returns the files that a step gets from freshFolder, and why it fails if it does.
func inputOf(t *testing.T, p *prepare.Preparer, step flow.Step, fresh *prepare.Fresh) (files []infra.Object, failure string) {
	step.Run, step.Input = flow.Command{Shell: "true"}, []flow.Input{{Path: freshFolder}}
	ready, event := p.Job(t.Context(), prepare.Request{Preparation: machine.Preparation{Path: "a", Step: step, Lane: machine.Here}, ID: "job_1_0001", Fresh: fresh})
	if event.Failure != nil {
		return nil, event.Failure.Message
	} else if event.Skip {
		return nil, "skipped"
	}
	for _, file := range ready.Job.Files {
		files = append(files, infra.Object{Path: file.Path, Size: file.Size, Version: file.Version})
	}
	return files, ""
}

func TestAFreshFolderGivesWhatAListingWould(t *testing.T) {
	for name, c := range map[string]struct {
		files    []string
		step     flow.Step
		unlisted bool
	}{
		"parts":           {files: []string{"part-2", "part-10", "_hidden", ".hidden"}, unlisted: true},
		"empty":           {files: []string{"_SUCCESS"}, step: flow.Step{RequireSuccess: true}, unlisted: true},
		"exclude":         {files: []string{"a.txt", "b.log"}, step: flow.Step{Exclude: []string{"*.log"}}, unlisted: true},
		"require_success": {files: []string{"a"}, step: flow.Step{RequireSuccess: true}},
		"sub-folder":      {files: []string{"a", "b/c"}},
	} {
		t.Run(name, func(t *testing.T) {
			store := &listCounter{Store: memory.NewStore()}
			fresh := &prepare.Fresh{Store: store, Folder: freshFolder}
			put(t, fresh, freshFolder, c.files...)
			got, failure := inputOf(t, commandPreparer(store), c.step, fresh)
			if c.unlisted && store.listings > 0 {
				t.Error("the folder was listed")
			}
			want, wantFailure := inputOf(t, commandPreparer(store), c.step, nil)
			if diff := cmp.Diff(want, got); diff != "" || failure != wantFailure {
				t.Errorf("it failed with %q, want %q\n%s", failure, wantFailure, diff)
			}
		})
	}
}

func TestASkippedStepLeavesNoListingToALaterOne(t *testing.T) {
	store := memory.NewStore()
	p, fresh := commandPreparer(store), &prepare.Fresh{Store: store, Folder: freshFolder}
	put(t, fresh, freshFolder, "a")
	put(t, store, "s3://bucket/out", "_SUCCESS")
	if _, failure := inputOf(t, p, flow.Step{Output: "s3://bucket/out", IfExists: flow.IfExistsSkip}, fresh); failure != "skipped" {
		t.Fatalf("the step was not skipped: %s", failure)
	}
	put(t, store, freshFolder, "b")
	if files, failure := inputOf(t, p, flow.Step{}, nil); len(files) != 2 {
		t.Errorf("the later step reads %v %s", files, failure)
	}
}
