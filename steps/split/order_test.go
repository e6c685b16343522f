package split_test

import (
	"slices"
	"testing"

	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps/split"
)

func TestLargeTasksGoFirstAndLikeOnesKeepTheirOrder(t *testing.T) {
	plain, packed := &task.File{Object: infra.Object{Path: "/a.txt"}}, &task.File{Object: infra.Object{Path: "/b.gz"}}
	splits := []task.Split{
		{File: plain, Length: 10 << 20}, {File: plain, Length: 11 << 20},
		{File: plain, Length: 30 << 20}, {File: plain, Length: 30 << 20}, {File: packed, Length: 25 << 20},
	}
	if got, want := split.LargestFirst(splits, []int{1, 2, 4, 5}), []int{3, 2, 0, 1}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
