// Package emr adapts Amazon EMR to what the cluster engine needs.
package emr

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	sdk "github.com/aws/aws-sdk-go-v2/service/emr"
	"github.com/aws/aws-sdk-go-v2/service/emr/types"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/jobflow/jobflow/infra/awsconfig"
	"github.com/jobflow/jobflow/steps/cluster"
)

const callTimeout = time.Minute

type api struct{ client *sdk.Client }

// New returns EMR's API. The SDK's retries are off: starting a cluster and adding a
// step take no idempotency token, and the engine paces every other call itself.
func New(config aws.Config) cluster.API {
	return api{sdk.NewFromConfig(config, func(o *sdk.Options) {
		o.Retryer, o.RetryMaxAttempts = aws.NopRetryer{}, 0
	})}
}

func (a api) StartCluster(ctx context.Context, request cluster.RunJobFlow) (string, error) {
	out, err := send(ctx, a.client.RunJobFlow, request)
	if err != nil {
		return "", err
	}
	if out.JobFlowId == nil {
		return "", fmt.Errorf("%w: EMR named no cluster", cluster.ErrNoReply)
	}
	return *out.JobFlowId, nil
}

func (a api) FindClusters(ctx context.Context, name string) ([]string, error) {
	input := &sdk.ListClustersInput{ClusterStates: []types.ClusterState{
		types.ClusterStateStarting, types.ClusterStateBootstrapping, types.ClusterStateRunning, types.ClusterStateWaiting,
	}}
	var ids []string
	for {
		out, err := call(ctx, a.client.ListClusters, input)
		if err != nil {
			return nil, err
		}
		for _, summary := range out.Clusters {
			if aws.ToString(summary.Name) == name {
				ids = append(ids, aws.ToString(summary.Id))
			}
		}
		if input.Marker = out.Marker; aws.ToString(out.Marker) == "" {
			return ids, nil
		}
	}
}

func (a api) DescribeCluster(ctx context.Context, id string) (cluster.Status, error) {
	out, err := call(ctx, a.client.DescribeCluster, &sdk.DescribeClusterInput{ClusterId: &id})
	if err != nil {
		return cluster.Status{}, err
	}
	if out.Cluster == nil || out.Cluster.Status == nil {
		return cluster.Status{}, fmt.Errorf("%w: EMR gave no status for cluster %s", cluster.ErrNoReply, id)
	}
	status := cluster.Status{ID: id, Name: aws.ToString(out.Cluster.Name), State: string(out.Cluster.Status.State)}
	if reason := out.Cluster.Status.StateChangeReason; reason != nil {
		status.Code, status.Reason = string(reason.Code), aws.ToString(reason.Message)
	}
	return status, nil
}

func (a api) EndClusters(ctx context.Context, ids []string) error {
	_, err := call(ctx, a.client.TerminateJobFlows, &sdk.TerminateJobFlowsInput{JobFlowIds: ids})
	return err
}

func (a api) AddStep(ctx context.Context, request cluster.AddJobFlowSteps) (string, error) {
	out, err := send(ctx, a.client.AddJobFlowSteps, request)
	if err != nil {
		return "", err
	}
	if len(out.StepIds) == 0 {
		return "", fmt.Errorf("%w: EMR named no step", cluster.ErrNoReply)
	}
	return out.StepIds[0], nil
}

func (a api) ListSteps(ctx context.Context, query cluster.StepQuery) ([]cluster.Status, string, error) {
	input := &sdk.ListStepsInput{ClusterId: &query.Cluster, StepIds: query.IDs}
	if query.Marker != "" {
		input.Marker = &query.Marker
	}
	if query.Active {
		input.StepStates = []types.StepState{types.StepStatePending, types.StepStateRunning, types.StepStateCancelPending}
	}
	out, err := call(ctx, a.client.ListSteps, input)
	if err != nil {
		return nil, "", err
	}
	page := make([]cluster.Status, len(out.Steps))
	for i, step := range out.Steps {
		page[i] = stepStatus(step)
	}
	return page, aws.ToString(out.Marker), nil
}

func stepStatus(step types.StepSummary) cluster.Status {
	status := cluster.Status{ID: aws.ToString(step.Id), Name: aws.ToString(step.Name)}
	if step.Status == nil {
		return status
	}
	status.State = string(step.Status.State)
	if reason := step.Status.StateChangeReason; reason != nil {
		status.Reason = aws.ToString(reason.Message)
	}
	if details := step.Status.FailureDetails; details != nil {
		status.Reason = strings.TrimSpace(aws.ToString(details.Reason) + " " + aws.ToString(details.Message))
	}
	return status
}

func (a api) CancelSteps(ctx context.Context, id string, steps []string) error {
	// An interrupt, unlike a kill, lets the step's script end its YARN application.
	_, err := call(ctx, a.client.CancelSteps, &sdk.CancelStepsInput{
		ClusterId: &id, StepIds: steps, StepCancellationOption: types.StepCancellationOptionSendInterrupt,
	})
	return err
}

type operation[In, Out any] func(context.Context, *In, ...func(*sdk.Options)) (*Out, error)

// send passes a request through its JSON, so that what `plan` prints is what is sent.
func send[Request, In, Out any](ctx context.Context, op operation[In, Out], request Request) (*Out, error) {
	var input In
	data, err := json.Marshal(request)
	if err == nil {
		err = json.Unmarshal(data, &input)
	}
	if err != nil {
		return nil, err
	}
	return call(ctx, op, &input)
}

func call[In, Out any](ctx context.Context, op operation[In, Out], input *In) (*Out, error) {
	limited, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	out, err := op(limited, input)
	if err == nil || ctx.Err() != nil {
		return out, err
	}
	explained := err
	if failed, ok := errors.AsType[*smithy.OperationError](err); ok {
		explained = awsconfig.Explain(err, "elasticmapreduce:"+failed.Operation(), "EMR")
	}
	if class := classOf(err); class != nil {
		return nil, fmt.Errorf("%w: %w", class, explained)
	}
	return nil, explained
}

// classOf returns nil for a plain refusal, and for a request that never left.
func classOf(err error) error {
	if retry.IsErrorThrottles(retry.DefaultThrottles).IsErrorThrottle(err).Bool() {
		return cluster.ErrThrottled
	}
	// The limit on steps has no error code of its own.
	if refusal, ok := errors.AsType[smithy.APIError](err); ok && strings.Contains(refusal.ErrorMessage(), "Maximum number of active steps") {
		return cluster.ErrFull
	}
	if network, ok := errors.AsType[*net.OpError](err); ok && network.Op == "dial" {
		return nil
	}
	// Once a request has left, only a 4xx proves that it had no effect.
	status, _ := awsconfig.Response(err)
	_, cut := errors.AsType[*smithyhttp.RequestSendError](err)
	if cut || errors.Is(err, context.DeadlineExceeded) || status != 0 && status/100 != 4 {
		return cluster.ErrNoReply
	}
	return nil
}
