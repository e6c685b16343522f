package stack

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation/types"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"

	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/infra/awsconfig"
)

const pollInterval = 3 * time.Second

// direct leaves deadlines and retries to a service.
func direct(cfg aws.Config, service *awsconfig.Service) aws.Config {
	cfg.HTTPClient, cfg.Logger = service, logging.Nop{}
	cfg.Retryer, cfg.RetryMaxAttempts = func() aws.Retryer { return aws.NopRetryer{} }, 0
	return cfg
}

// call makes a request, with retries. action is the IAM action that it needs.
func call(ctx context.Context, service *awsconfig.Service, action, subject string, request func() error) error {
	if err := service.Call(ctx, func(bool) error { return request() }); err != nil {
		return awsconfig.Explain(err, action, subject)
	}
	return nil
}

// says recognises the refusals that CloudFormation gives no code of their own.
func says(err error, text string) bool {
	api, ok := errors.AsType[smithy.APIError](err)
	return ok && api.ErrorCode() == "ValidationError" && strings.Contains(api.ErrorMessage(), text)
}

// formation is one CloudFormation stack, by name.
type formation struct {
	client  *cloudformation.Client
	service *awsconfig.Service
	name    string
	say     func(string)
}

func (f formation) call(ctx context.Context, action string, request func() error) error {
	return call(ctx, f.service, "cloudformation:"+action, "stack "+f.name, request)
}

// describe returns nil for a stack that does not exist.
func (f formation) describe(ctx context.Context) (found *types.Stack, err error) {
	err = f.call(ctx, "DescribeStacks", func() error {
		out, err := f.client.DescribeStacks(ctx, &cloudformation.DescribeStacksInput{StackName: &f.name})
		if says(err, "does not exist") {
			return nil
		} else if err == nil && len(out.Stacks) > 0 {
			found = &out.Stacks[0]
		}
		return err
	})
	return found, err
}

// settle waits until nothing is being done to the stack.
func (f formation) settle(ctx context.Context) (*types.Stack, error) {
	var said types.StackStatus
	for {
		found, err := f.describe(ctx)
		// A stack under review waits for a person.
		if err != nil || found == nil || found.StackStatus == types.StackStatusReviewInProgress || !strings.HasSuffix(string(found.StackStatus), "_IN_PROGRESS") {
			return found, err
		}
		if found.StackStatus != said {
			said = found.StackStatus
			f.say(fmt.Sprintf("waiting for the stack %s: %s", f.name, said))
		}
		if err := infra.Sleep(ctx, pollInterval); err != nil {
			return nil, err
		}
	}
}

// apply creates or updates the stack, and waits for the outcome.
func (f formation) apply(ctx context.Context, exists bool, body, encoded string) (*types.Stack, error) {
	// The token makes a request safe to repeat after a lost reply.
	token := rand.Text()
	parameters := []types.Parameter{{ParameterKey: new(designParameter), ParameterValue: &encoded}}
	capabilities := []types.Capability{types.CapabilityCapabilityNamedIam}
	var err error
	var unchanged bool
	if exists {
		err = f.call(ctx, "UpdateStack", func() error {
			_, err := f.client.UpdateStack(ctx, &cloudformation.UpdateStackInput{
				StackName: &f.name, TemplateBody: &body, Parameters: parameters, Capabilities: capabilities, ClientRequestToken: &token,
			})
			if unchanged = says(err, "No updates are to be performed"); unchanged {
				return nil
			}
			return unlessRepeated(err)
		})
	} else {
		err = f.call(ctx, "CreateStack", func() error {
			_, err := f.client.CreateStack(ctx, &cloudformation.CreateStackInput{
				StackName: &f.name, TemplateBody: &body, Parameters: parameters, Capabilities: capabilities, ClientRequestToken: &token,
			})
			return unlessRepeated(err)
		})
	}
	if err != nil {
		return nil, err
	}
	found, err := f.settle(ctx)
	switch {
	case err != nil:
		return nil, err
	case found == nil:
		return nil, fmt.Errorf("the stack %s was deleted while it was being made", f.name)
	case unchanged:
		f.say("the stack " + f.name + " is up to date")
	case found.StackStatus != types.StackStatusCreateComplete && found.StackStatus != types.StackStatusUpdateComplete:
		return nil, f.failure(ctx, found)
	}
	return found, nil
}

func unlessRepeated(err error) error {
	if awsconfig.Code(err) == "TokenAlreadyExistsException" {
		return nil
	}
	return err
}

// remove deletes the stack, and waits for the outcome.
func (f formation) remove(ctx context.Context) error {
	err := f.call(ctx, "DeleteStack", func() error {
		_, err := f.client.DeleteStack(ctx, &cloudformation.DeleteStackInput{StackName: &f.name})
		return err
	})
	if err != nil {
		return err
	}
	found, err := f.settle(ctx)
	if err != nil || found == nil {
		return err
	}
	return f.failure(ctx, found)
}

// failure explains the stack's last operation by the first resource that failed in it: the rest only follow.
func (f formation) failure(ctx context.Context, found *types.Stack) error {
	cause := aws.ToString(found.StackStatusReason)
	pages := cloudformation.NewDescribeStackEventsPaginator(f.client, &cloudformation.DescribeStackEventsInput{StackName: found.StackId})
	for begun := false; !begun && pages.HasMorePages(); {
		var page *cloudformation.DescribeStackEventsOutput
		err := f.call(ctx, "DescribeStackEvents", func() (err error) {
			page, err = pages.NextPage(ctx)
			return err
		})
		if err != nil {
			return fmt.Errorf("the stack %s is %s: %s: %w", f.name, found.StackStatus, cause, err)
		}
		// Events come newest first.
		for _, event := range page.StackEvents {
			reason, own := aws.ToString(event.ResourceStatusReason), aws.ToString(event.PhysicalResourceId) == aws.ToString(found.StackId)
			if begun = own && begins(event.ResourceStatus); begun {
				break
			} else if !own && strings.HasSuffix(string(event.ResourceStatus), "_FAILED") && !strings.HasSuffix(reason, " cancelled") {
				cause = fmt.Sprintf("%s (%s): %s", aws.ToString(event.LogicalResourceId), aws.ToString(event.ResourceType), reason)
			}
		}
	}
	if strings.Contains(cause, "default VPC") {
		cause += ": give --vpc and --subnet"
	}
	return fmt.Errorf("the stack %s is %s: %s", f.name, found.StackStatus, cause)
}

func begins(status types.ResourceStatus) bool {
	return status == types.ResourceStatusCreateInProgress || status == types.ResourceStatusUpdateInProgress || status == types.ResourceStatusDeleteInProgress
}
