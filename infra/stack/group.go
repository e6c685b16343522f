package stack

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/jobflow/jobflow/infra/awsconfig"
)

// launchGrace is how long a failed launch counts as the reason why a group is short.
const launchGrace = 15 * time.Minute

// Machine is one instance of a fleet's group.
type Machine struct {
	ID    string `json:"id"`
	Type  string `json:"type"`
	Zone  string `json:"zone"`
	State string `json:"state"`
}

type groups struct {
	client  *autoscaling.Client
	service *awsconfig.Service
}

func newGroups(cfg aws.Config) groups {
	service := awsconfig.NewService("Auto Scaling", cfg)
	return groups{autoscaling.NewFromConfig(direct(cfg, service)), service}
}

// group is an Auto Scaling group as it was last seen.
type group struct {
	groups
	name, region string
	desired, max int
	// machines leaves out those that are already ending.
	machines []Machine
}

func (g *group) inRegion(o *autoscaling.Options) { o.Region = g.region }

func (g *group) call(ctx context.Context, action string, request func() error) error {
	return call(ctx, g.service, "autoscaling:"+action, "Auto Scaling group "+g.name, request)
}

// describe returns nil for a group that does not exist.
func (gs groups) describe(ctx context.Context, region, name string) (*group, error) {
	g := &group{groups: gs, name: name, region: region}
	var out *autoscaling.DescribeAutoScalingGroupsOutput
	err := g.call(ctx, "DescribeAutoScalingGroups", func() (err error) {
		out, err = g.client.DescribeAutoScalingGroups(ctx, &autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: []string{name}}, g.inRegion)
		return err
	})
	if err != nil || len(out.AutoScalingGroups) == 0 {
		return nil, err
	}
	found := out.AutoScalingGroups[0]
	g.desired, g.max = int(aws.ToInt32(found.DesiredCapacity)), int(aws.ToInt32(found.MaxSize))
	for _, instance := range found.Instances {
		if state := string(instance.LifecycleState); !strings.HasPrefix(state, "Terminat") {
			g.machines = append(g.machines, Machine{
				aws.ToString(instance.InstanceId), aws.ToString(instance.InstanceType), aws.ToString(instance.AvailabilityZone), state,
			})
		}
	}
	return g, nil
}

func (g *group) setDesired(ctx context.Context, machines int) error {
	return g.call(ctx, "SetDesiredCapacity", func() error {
		_, err := g.client.SetDesiredCapacity(ctx, &autoscaling.SetDesiredCapacityInput{
			AutoScalingGroupName: &g.name, DesiredCapacity: new(int32(machines)),
		}, g.inRegion)
		return err
	})
}

// launchFailure explains a group that wants machines and has none, as under a quota.
func (g *group) launchFailure(ctx context.Context) error {
	if g.desired == 0 || len(g.machines) > 0 {
		return nil
	}
	var out *autoscaling.DescribeScalingActivitiesOutput
	err := g.call(ctx, "DescribeScalingActivities", func() (err error) {
		out, err = g.client.DescribeScalingActivities(ctx, &autoscaling.DescribeScalingActivitiesInput{
			AutoScalingGroupName: &g.name, MaxRecords: new(int32(1)),
		}, g.inRegion)
		return err
	})
	if err != nil || len(out.Activities) == 0 {
		return err
	}
	if last := out.Activities[0]; last.StatusCode == types.ScalingActivityStatusCodeFailed && g.service.Now().Sub(aws.ToTime(last.StartTime)) < launchGrace {
		return fmt.Errorf("EC2 has not started a machine, and will try again: %s", aws.ToString(last.StatusMessage))
	}
	return nil
}

// stopRebalancing keeps the group from trading machines to even out its zones. A template cannot say so.
func (g *group) stopRebalancing(ctx context.Context) error {
	return g.call(ctx, "SuspendProcesses", func() error {
		_, err := g.client.SuspendProcesses(ctx, &autoscaling.SuspendProcessesInput{
			AutoScalingGroupName: &g.name, ScalingProcesses: []string{"AZRebalance"},
		}, g.inRegion)
		return err
	})
}

// end asks for every machine to be ended. Those that are still starting may need asking again.
func (g *group) end(ctx context.Context) error {
	if err := g.setDesired(ctx, 0); err != nil {
		return err
	}
	for _, machine := range g.machines {
		err := g.call(ctx, "TerminateInstanceInAutoScalingGroup", func() error {
			_, err := g.client.TerminateInstanceInAutoScalingGroup(ctx, &autoscaling.TerminateInstanceInAutoScalingGroupInput{
				InstanceId: &machine.ID, ShouldDecrementDesiredCapacity: new(false),
			}, g.inRegion)
			if code := awsconfig.Code(err); code == "ValidationError" || code == "ScalingActivityInProgress" {
				return nil
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
