package sqsqueue

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/aws/smithy-go"
	"golang.org/x/sync/errgroup"

	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/infra/awsconfig"
)

const (
	batchCount = 10
	// batchBytes is the size that every server takes for a batch; a larger message goes alone.
	batchBytes = 250 << 10
	batchWidth = 16
	maxWait    = 20 * time.Second
	maxLease   = 12 * time.Hour
)

type queue struct {
	all  *queues
	name string
}

// batch holds the texts of a request's entries by id.
type batch map[string]string

func batchesOf(texts []string) []batch {
	var batches []batch
	size := 0
	for _, text := range texts {
		if size += len(text); len(batches) == 0 || len(batches[len(batches)-1]) == batchCount || size > batchBytes {
			batches, size = append(batches, batch{}), len(text)
		}
		last := batches[len(batches)-1]
		last[strconv.Itoa(len(last))] = text
	}
	return batches
}

// inBatches sends texts several batches at a time, and again those entries that fail inside a successful reply.
func (q queue) inBatches(ctx context.Context, action string, texts []string, request func(url *string, b batch) ([]types.BatchResultErrorEntry, error)) error {
	if len(texts) == 0 {
		return nil
	}
	url, err := q.all.urlOf(ctx, q.name)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(batchWidth)
	for _, b := range batchesOf(texts) {
		group.Go(func() error {
			return q.all.call(ctx, action, q.name, func() error {
				failed, err := request(url, b)
				if err != nil {
					return err
				}
				return b.keepFailed(failed)
			})
		})
	}
	return group.Wait()
}

// keepFailed leaves in the batch only the entries that are worth sending again.
func (b batch) keepFailed(failed []types.BatchResultErrorEntry) error {
	var err error
	again := map[string]bool{}
	for _, entry := range failed {
		cause := &smithy.GenericAPIError{Code: aws.ToString(entry.Code), Message: aws.ToString(entry.Message)}
		if _, throttled := retry.DefaultThrottleErrorCodes[cause.Code]; entry.SenderFault && !throttled {
			return &smithy.OperationError{ServiceID: sqs.ServiceID, Err: cause}
		}
		again[aws.ToString(entry.Id)], err = true, awsconfig.Passing(cause)
	}
	maps.DeleteFunc(b, func(id, _ string) bool { return !again[id] })
	return err
}

func (q queue) Send(ctx context.Context, bodies ...[]byte) error {
	if err := infra.CheckMessages(bodies); err != nil {
		return err
	}
	texts := make([]string, len(bodies))
	for i, body := range bodies {
		texts[i] = encode(body)
	}
	return q.inBatches(ctx, "sqs:SendMessage", texts, func(url *string, b batch) ([]types.BatchResultErrorEntry, error) {
		in := &sqs.SendMessageBatchInput{QueueUrl: url}
		for _, id := range slices.Sorted(maps.Keys(b)) {
			in.Entries = append(in.Entries, types.SendMessageBatchRequestEntry{Id: &id, MessageBody: new(b[id])})
		}
		out, err := q.all.client.SendMessageBatch(ctx, in)
		if err != nil {
			return nil, err
		}
		return out.Failed, nil
	})
}

func (q queue) Delete(ctx context.Context, receipts ...string) error {
	return q.inBatches(ctx, "sqs:DeleteMessage", receipts, func(url *string, b batch) ([]types.BatchResultErrorEntry, error) {
		in := &sqs.DeleteMessageBatchInput{QueueUrl: url}
		for id, receipt := range b {
			in.Entries = append(in.Entries, types.DeleteMessageBatchRequestEntry{Id: &id, ReceiptHandle: &receipt})
		}
		out, err := q.all.client.DeleteMessageBatch(ctx, in)
		if err != nil {
			return nil, err
		}
		// A stale receipt means that the message is gone, or will come again with a new one.
		return slices.DeleteFunc(out.Failed, func(entry types.BatchResultErrorEntry) bool {
			code := aws.ToString(entry.Code)
			return code == "ReceiptHandleIsInvalid" || code == "InvalidParameterValue"
		}), nil
	})
}

// seconds rounds up, as SQS counts in whole seconds.
func seconds(d time.Duration) int32 { return int32((d + time.Second - 1) / time.Second) }

func (q queue) Receive(ctx context.Context, limit int, wait, lease time.Duration) ([]infra.Message, error) {
	if limit < 1 {
		return nil, errors.New("a receive must ask for at least one message")
	}
	deadline := time.Now().Add(wait)
	for {
		poll := max(0, min(time.Until(deadline), maxWait))
		messages, err := q.poll(ctx, limit, poll, lease)
		if err != nil || len(messages) > 0 || wait <= maxWait || poll < maxWait || !time.Now().Before(deadline) {
			return messages, err
		}
	}
}

func (q queue) poll(ctx context.Context, limit int, wait, lease time.Duration) (messages []infra.Message, err error) {
	err = q.all.callURL(ctx, "sqs:ReceiveMessage", q.name, func(url *string) error {
		out, err := q.all.client.ReceiveMessage(awsconfig.Slow(ctx, wait), &sqs.ReceiveMessageInput{
			QueueUrl: url, MaxNumberOfMessages: int32(min(limit, batchCount)),
			WaitTimeSeconds: seconds(wait), VisibilityTimeout: max(1, seconds(min(lease, maxLease))),
		})
		if err != nil {
			return err
		}
		for _, message := range out.Messages {
			messages = append(messages, infra.Message{Body: decode(aws.ToString(message.Body)), Receipt: aws.ToString(message.ReceiptHandle)})
		}
		return nil
	})
	return messages, err
}
