package worker

import (
	"slices"
	"testing"

	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
)

func TestAReportOfManyClaimedAttemptsIsCutIntoMessages(t *testing.T) {
	var claimed []task.Attempt
	for i := range 400 * 64 {
		claimed = append(claimed, task.Attempt{Job: "job_1798903000000000000_0001", Kind: "c", Number: i})
	}
	bodies := encode(task.Report{Claimed: claimed})
	if err := infra.CheckMessages(bodies); err != nil {
		t.Fatal(err)
	}
	var heard []task.Attempt
	for _, body := range bodies {
		report, err := task.Decode[task.Report](body)
		if err != nil {
			t.Fatal(err)
		}
		heard = append(heard, report.Claimed...)
	}
	if !slices.Equal(heard, claimed) {
		t.Errorf("%d of %d attempts arrived", len(heard), len(claimed))
	}
}
