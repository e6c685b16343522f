package stack

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/fleet"
	"github.com/jobflow/jobflow/flow/history"
	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
)

func onAccount(t *testing.T, test func(*account)) {
	synctest.Test(t, func(t *testing.T) { test(newAccount(t)) })
}

func TestUpCanBeRepeatedAndKeepsSettingsAndCapacity(t *testing.T) {
	onAccount(t, func(a *account) {
		a.loseReply = "CreateStack"
		first := a.up(Settings{MaxWorkers: 7, Read: []string{"s3a://logs/"}, Spot: new(true)})
		if first.Root != string(testRoot) || first.State != "CREATE_COMPLETE" || !slices.Contains(a.actions, "SuspendProcesses") {
			a.Fatalf("%+v after %v", first, a.actions)
		}
		binaries, _ := infra.Gather(a.store.List(a.Context(), testRoot.Binary(""), infra.Listing{}))
		if len(binaries) != 1 || !strings.Contains(a.body, binaries[0].Path) {
			a.Fatalf("the script does not fetch %v", binaries)
		}
		a.desired = 5
		if again := a.up(Settings{}); again.State != "CREATE_COMPLETE" {
			a.Errorf("up with no options changed the stack: %+v", again)
		}
		changed := a.up(Settings{Read: []string{}, Spot: new(false)})
		if s := changed.Settings; s.MaxWorkers != 7 || s.Read != nil || *s.Spot || changed.Desired != 5 || !strings.Contains(a.body, "AWS::S3::Bucket") {
			a.Errorf("%+v, %+v", changed, s)
		}
	})
}

func TestUpExplainsAFailureAndRecoversFromIt(t *testing.T) {
	onAccount(t, func(a *account) {
		a.outcome = "ROLLBACK_COMPLETE"
		a.events = event("arn", "ROLLBACK_COMPLETE", "") + event("Group", "CREATE_FAILED", "a consequence") +
			event("Firewall", "CREATE_FAILED", "No default VPC for this user") + event("WorkerRole", "CREATE_FAILED", "Resource creation cancelled") +
			event("arn", "CREATE_IN_PROGRESS", "") + event("Old", "UPDATE_FAILED", "long ago")
		_, err := a.tryUp(Settings{})
		wantError(a.T, err, "ROLLBACK_COMPLETE: Firewall (T): No default VPC for this user: give --vpc")
		if growing, _ := a.grow(1); growing {
			a.Error("a failed stack grows")
		}
		// The bucket was retained, and a worker has made a queue.
		a.check(a.queues.Create(a.Context(), testRoot.TaskQueue("default")))
		if status := a.up(Settings{}); status.State != "CREATE_COMPLETE" || strings.Count(a.body, "AWS::SQS::Queue") != 2 {
			a.Errorf("%+v from\n%s", status, a.body)
		}
	})
}

func TestUpRefusesBeforeChangingAnything(t *testing.T) {
	for want, arrange := range map[string]func(*account) Settings{
		"belongs to another account": func(a *account) Settings { a.bucketStatus = http.StatusForbidden; return Settings{} },
		"is not in eu-west-1":        func(a *account) Settings { a.bucketStatus = http.StatusMovedPermanently; return Settings{} },
		"not made by jobflow": func(a *account) Settings {
			a.state, a.next = "ROLLBACK_COMPLETE", "ROLLBACK_COMPLETE"
			return Settings{}
		},
		"upgrade jobflow": func(a *account) Settings { a.up(Settings{}); a.design = `{"format": 99}`; return Settings{} },
		"another bucket":  func(a *account) Settings { a.up(Settings{}); return Settings{Bucket: "other"} },
		"not linux/arm64": func(*account) Settings { return Settings{InstanceTypes: []string{"c7gd.large"}} },
	} {
		onAccount(t, func(a *account) {
			settings := arrange(a)
			a.actions = nil
			_, err := a.tryUp(settings)
			wantError(a.T, err, want)
			changed := slices.ContainsFunc(a.actions, func(action string) bool { return strings.HasSuffix(action, "Stack") })
			if changed || !errors.Is(err, ErrRefused) {
				a.Errorf("%v after %v", err, a.actions)
			}
		})
	}
}

func TestDownEndsMachinesAndSparesRunsAndData(t *testing.T) {
	onAccount(t, func(a *account) {
		a.up(Settings{})
		a.desired, a.machines = 2, []string{"i-1", "i-2"}
		board := fleet.Board{Store: a.store, Root: testRoot}
		a.check(board.PostRun(a.Context(), fleet.Run{ID: "r", Fleet: "default", Demand: 1}))
		objects := func() int {
			all, _ := infra.Gather(a.store.List(a.Context(), string(testRoot), infra.Listing{}))
			return len(all)
		}
		before := objects()
		_, err := a.stack().Down(a.Context(), false)
		wantError(a.T, err, "the run r is using the fleet")

		a.outcome, a.events = "DELETE_FAILED", event("Firewall", "DELETE_FAILED", "in use")
		_, err = a.stack().Down(a.Context(), true)
		wantError(a.T, err, "Firewall (T): in use")
		_, err = a.stack().Down(a.Context(), true)
		a.check(err)
		if growing, _ := a.grow(1); growing || a.state != "" || a.desired != 0 || objects() != before-1 {
			a.Errorf("growing %t, state %q, desired %d, %d of %d objects", growing, a.state, a.desired, objects(), before)
		}
	})
}

func TestGrowOnlyRaises(t *testing.T) {
	onAccount(t, func(a *account) {
		if growing, err := a.grow(8); growing || err != nil || len(a.actions) > 0 {
			a.Fatalf("without a stack: %t, %v, %v", growing, err, a.actions)
		}
		a.up(Settings{MaxWorkers: 5})
		for _, step := range []struct{ slots, desired int }{{1, 1}, {4, 1}, {9, 3}, {2, 3}, {1000, 5}} {
			if growing, err := a.grow(step.slots); !growing || err != nil || a.desired != step.desired {
				a.Errorf("%+v: %t, %v, desired %d", step, growing, err, a.desired)
			}
		}
		a.activity = "VcpuLimitExceeded"
		_, err := a.grow(1)
		wantError(a.T, err, "VcpuLimitExceeded")
	})
}

func TestFailedMachinesPauseGrowthForAnHourOrUntilUp(t *testing.T) {
	for _, cure := range []func(*account){
		func(*account) { time.Sleep(failureWindow + time.Minute) },
		func(a *account) { a.up(Settings{}) },
	} {
		onAccount(t, func(a *account) {
			a.up(Settings{})
			for _, id := range []string{"i-3", "i-2", "i-1"} {
				time.Sleep(time.Minute)
				_, err := a.store.Put(a.Context(), infra.Join(failuresPath(testRoot, "default"), id), []byte("why\na\nb\nc\n"), infra.Write{})
				a.check(err)
			}
			_, err := a.grow(1)
			if wantError(a.T, err, "i-1: why: b: c"); a.desired != 0 {
				a.Fatal("the fleet grew")
			}
			cure(a)
			if _, err := a.grow(1); err != nil || a.desired != 1 {
				a.Errorf("%v, desired %d", err, a.desired)
			}
		})
	}
}

func TestRecallStartsAMachineOnlyForAWaitingRun(t *testing.T) {
	for name, test := range map[string]struct {
		head          history.Head
		before, after int
	}{
		"waiting":               {history.Head{State: flow.Pending}, 0, 1},
		"ended":                 {history.Head{State: flow.Succeeded}, 0, 0},
		"coordinated elsewhere": {history.Head{State: flow.Running, Lease: time.Hour}, 0, 0},
		"machines remain":       {history.Head{State: flow.Pending}, 2, 2},
	} {
		onAccount(t, func(a *account) {
			a.up(Settings{})
			a.desired = test.before
			_, err := task.Write(a.Context(), a.store, testRoot.Head("r"), test.head, infra.Write{})
			a.check(err)
			message, _ := task.Encode(task.Handover{Run: "r"})
			queue := a.queues.Queue(testRoot.DetachedQueue("default"))
			a.check(a.queues.Create(a.Context(), testRoot.DetachedQueue("default")))
			a.check(queue.Send(a.Context(), []byte("junk"), message))
			// The worker's last poll took them, and they are hidden.
			_, err = queue.Receive(a.Context(), 10, 0, 15*time.Second)
			a.check(err)

			recalled, err := NewScaler(a.config(), a.store).Recall(a.Context(), testRoot, "default", a.queues)
			if err != nil || a.desired != test.after || recalled != (test.after > test.before) {
				a.Errorf("%s: %t, %v, desired %d", name, recalled, err, a.desired)
			}
		})
	}
}
