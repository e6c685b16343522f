// Package sqsqueue keeps queues on Amazon SQS, or on a server that speaks its protocol.
package sqsqueue

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/smithy-go/logging"

	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/infra/awsconfig"
)

const (
	// retention is 14 days in seconds, the longest that SQS keeps a message.
	retention = "1209600"
	// settleTime is how long after its creation SQS may still deny that a queue exists.
	settleTime = 3 * time.Second
)

// New returns the account's queues. It makes no request. Every request goes to the
// configured endpoint, whatever host the queues' URLs name.
func New(cfg aws.Config) infra.Queues {
	q := &queues{service: awsconfig.NewService("SQS", cfg), urls: map[string]string{}, created: map[string]time.Time{}}
	q.client = sqs.NewFromConfig(cfg, func(o *sqs.Options) {
		o.HTTPClient, o.Retryer, o.RetryMaxAttempts, o.Logger = q.service, aws.NopRetryer{}, 0, logging.Nop{}
	})
	return q
}

type queues struct {
	client  *sqs.Client
	service *awsconfig.Service

	mu sync.Mutex
	// base is what comes before the name in every queue's URL, once one has shown it.
	base string
	// urls holds, by name, the URLs that do not end in their queue's name.
	urls map[string]string
	// created holds when this process made each queue that is still settling.
	created map[string]time.Time
}

func (q *queues) Queue(name string) infra.Queue { return queue{q, name} }

func (q *queues) learn(name, url string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if base, ok := strings.CutSuffix(url, "/"+name); ok {
		q.base = base + "/"
	} else {
		q.urls[name] = url
	}
}

// knownURL returns "" if a request must ask for it.
func (q *queues) knownURL(name string) string {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.base != "" && q.urls[name] == "" {
		return q.base + name
	}
	return q.urls[name]
}

func (q *queues) settling(name string) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return time.Since(q.created[name]) < settleTime
}

func isMissing(err error) bool {
	code := awsconfig.Code(err)
	return code == "QueueDoesNotExist" || code == "AWS.SimpleQueueService.NonExistentQueue"
}

// call makes a request about a queue, with retries. action is the IAM action that it needs.
func (q *queues) call(ctx context.Context, action, name string, request func() error) error {
	err := q.service.Call(ctx, func(bool) error {
		err := request()
		if isMissing(err) && q.settling(name) {
			return awsconfig.Passing(err)
		}
		return err
	})
	switch {
	case err == nil:
		return nil
	case isMissing(err):
		return fmt.Errorf("queue %s: %w", name, fs.ErrNotExist)
	}
	if server, _ := q.service.Server(); strings.HasPrefix(server, "MinIO") {
		return errors.New("the endpoint is MinIO, which has no queues: set AWS_ENDPOINT_URL_SQS to a server that has")
	}
	return awsconfig.Explain(err, action, "queue "+name)
}

// urlOf asks for a queue's URL only if it does not follow from what is known.
func (q *queues) urlOf(ctx context.Context, name string) (*string, error) {
	url := q.knownURL(name)
	if url != "" {
		return &url, nil
	}
	err := q.call(ctx, "sqs:GetQueueUrl", name, func() error {
		out, err := q.client.GetQueueUrl(ctx, &sqs.GetQueueUrlInput{QueueName: &name})
		if err == nil {
			url = aws.ToString(out.QueueUrl)
			q.learn(name, url)
		}
		return err
	})
	return &url, err
}

// callURL is call for a request that needs the queue's URL.
func (q *queues) callURL(ctx context.Context, action, name string, request func(url *string) error) error {
	url, err := q.urlOf(ctx, name)
	if err != nil {
		return err
	}
	return q.call(ctx, action, name, func() error { return request(url) })
}

func (q *queues) Create(ctx context.Context, name string) error {
	err := q.call(ctx, "sqs:CreateQueue", name, func() error {
		out, err := q.client.CreateQueue(ctx, &sqs.CreateQueueInput{QueueName: &name, Attributes: map[string]string{"MessageRetentionPeriod": retention}})
		if code := awsconfig.Code(err); code == "QueueAlreadyExists" || code == "QueueNameExists" {
			// It was made with other attributes, which are its maker's business.
			return nil
		}
		if err == nil {
			q.learn(name, aws.ToString(out.QueueUrl))
		}
		return err
	})
	if err != nil {
		return err
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	maps.DeleteFunc(q.created, func(_ string, at time.Time) bool { return time.Since(at) >= settleTime })
	q.created[name] = time.Now()
	return nil
}

func (q *queues) Remove(ctx context.Context, name string) error {
	q.mu.Lock()
	delete(q.created, name)
	q.mu.Unlock()
	err := q.callURL(ctx, "sqs:DeleteQueue", name, func(url *string) error {
		_, err := q.client.DeleteQueue(ctx, &sqs.DeleteQueueInput{QueueUrl: url})
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (q *queues) List(ctx context.Context, prefix string) ([]string, error) {
	var names []string
	// Without MaxResults, SQS stops at 1,000 and gives no token.
	in := &sqs.ListQueuesInput{QueueNamePrefix: &prefix, MaxResults: new(int32(1000))}
	for {
		var page *sqs.ListQueuesOutput
		err := q.call(ctx, "sqs:ListQueues", prefix+"*", func() (err error) {
			page, err = q.client.ListQueues(ctx, in)
			return err
		})
		if err != nil {
			return nil, err
		}
		for _, url := range page.QueueUrls {
			names = append(names, path.Base(url))
			q.learn(path.Base(url), url)
		}
		if in.NextToken = page.NextToken; aws.ToString(in.NextToken) == "" {
			slices.Sort(names)
			return names, nil
		}
	}
}
