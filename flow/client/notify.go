package client

import (
	"context"

	"github.com/jobflow/jobflow/flow/notify"
)

// findWebhook says, before the run starts, if its end cannot be reported.
func (w *crew) findWebhook(run *Run) {
	var err error
	if settings := run.Submission.Flow.Notify; settings != nil {
		w.webhook, err = notify.New(*settings)
	}
	if err != nil {
		w.Observer.Say("no notification will be sent: " + err.Error())
	}
}

func (w *crew) notify(ctx context.Context, run *Run) {
	if w.webhook == nil {
		return
	} else if err := w.webhook.Post(ctx, run); err != nil {
		w.Observer.Say("could not send the notification: " + err.Error())
	}
}
