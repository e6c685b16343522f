package stack

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation/types"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/infra/awsconfig"
)

// Change is what is asked of a stack.
type Change struct {
	Settings
	// Binary is the path of the machines' jobflow. By default it is this program, or is built from its source.
	Binary string
}

// proposal is a design, and what it takes to apply it.
type proposal struct {
	design
	binary        []byte
	body, encoded string
}

// complete finds the binary for a design and writes the template.
func (p *proposal) complete(ctx context.Context, binary string, say func(string)) (err error) {
	if p.binary, err = findBinary(ctx, binary, p.architecture(), say); err != nil {
		return refusal{err}
	}
	p.Checksum = fmt.Sprintf("%x", sha256.Sum256(p.binary))
	if p.body, p.encoded, err = p.render(); err != nil {
		return refusal{err}
	}
	return nil
}

// Sketch returns the template of a new stack, without asking AWS. Unless the change names
// the bucket, an example stands in for it.
func Sketch(ctx context.Context, id ID, change Change, say func(string)) (string, error) {
	p := proposal{design: design{ID: id, Settings: Defaults(id.Name + "-account-region").with(change.Settings)}}
	if err := id.check(); err != nil {
		return "", refusal{err}
	} else if err := p.Settings.check(); err != nil {
		return "", refusal{err}
	}
	err := p.complete(ctx, change.Binary, say)
	return p.body, err
}

// Template returns the template that Up would apply.
func (s *Stack) Template(ctx context.Context, change Change) (string, error) {
	found, err := s.formation.describe(ctx)
	if err != nil {
		return "", err
	}
	p, err := s.propose(ctx, found, change)
	return p.body, err
}

// Up creates the stack or brings it up to date. Machines that are running carry on as they are.
func (s *Stack) Up(ctx context.Context, change Change) (Status, error) {
	found, err := s.formation.settle(ctx)
	if err != nil {
		return Status{}, err
	}
	p, err := s.propose(ctx, found, change)
	if err != nil {
		return Status{}, err
	}
	switch {
	case found == nil:
	case broken(found):
		err = fmt.Errorf("%w; run `jobflow infra down`, then this again", s.formation.failure(ctx, found))
	case stillborn(found):
		s.say("removing the stack " + s.formation.name + ", which failed when it was made")
		if err = s.formation.remove(ctx); err == nil {
			// What the failed stack held is now gone, or outside.
			found = nil
			p, err = s.propose(ctx, nil, Change{p.Settings, change.Binary})
		}
	default:
		// A machine may start from the new launch template before the update ends.
		err = s.upload(ctx, p)
	}
	if err != nil {
		return Status{}, err
	}
	if found, err = s.formation.apply(ctx, found != nil, p.body, p.encoded); err != nil {
		return Status{}, err
	}
	if err := s.publish(ctx, p, found); err != nil {
		return Status{}, err
	}
	return s.Status(ctx)
}

func (s *Stack) propose(ctx context.Context, found *types.Stack, change Change) (p proposal, err error) {
	if found == nil || stillborn(found) {
		p.design, err = s.designNew(ctx, found, change.Settings)
	} else {
		p.design, err = s.designUpdate(ctx, found, change.Settings)
	}
	if err == nil {
		err = p.complete(ctx, change.Binary, s.say)
	}
	return p, err
}

// designNew starts from the defaults: the settings of a failed stack may be why it failed.
func (s *Stack) designNew(ctx context.Context, failed *types.Stack, change Settings) (design, error) {
	if failed != nil {
		if _, err := s.designOf(failed); err != nil {
			return design{}, err
		}
	}
	account, err := s.account(ctx)
	if err != nil {
		return design{}, err
	}
	d := design{ID: s.id, Settings: Defaults(s.id.Name + "-" + account + "-" + s.cfg.Region).with(change)}
	if err := d.Settings.check(); err != nil {
		return d, refusal{err}
	}
	// CloudFormation fails on a name that is taken. The bucket outlives `down`, and any worker makes the queues.
	if exists, err := s.bucketExists(ctx, d.Bucket, &account); err != nil {
		return d, err
	} else if exists {
		d.Outside = append(d.Outside, bucketResource)
	}
	existing, err := s.queues.List(ctx, d.root().QueuePrefix())
	queues := d.queues()
	for _, resource := range slices.Sorted(maps.Keys(queues)) {
		if slices.Contains(existing, queues[resource]) {
			d.Outside = append(d.Outside, resource)
		}
	}
	return d, err
}

func (s *Stack) designUpdate(ctx context.Context, found *types.Stack, change Settings) (design, error) {
	old, err := s.designOf(found)
	if err != nil {
		return old, err
	}
	d := old
	d.Settings = old.with(change)
	if err := d.Settings.check(); err != nil {
		return d, refusal{err}
	} else if d.Bucket != old.Bucket || d.VPC != old.VPC {
		return d, refusal{fmt.Errorf("the stack %s cannot move to another bucket or VPC: run `jobflow infra down` first, or give another --name", s.formation.name)}
	}
	// CloudFormation would wait for the protected machines above the new maximum.
	g, err := s.groups.describe(ctx, s.cfg.Region, d.group())
	if g != nil && d.MaxWorkers < old.MaxWorkers && len(g.machines) > d.MaxWorkers {
		err = refusal{fmt.Errorf("--max-workers is %d, and %d machines are running: try again when they have idled out", d.MaxWorkers, len(g.machines))}
	}
	return d, err
}

func (s *Stack) upload(ctx context.Context, p proposal) error {
	if _, err := s.store.Stat(ctx, p.binaryPath()); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	s.say(fmt.Sprintf("uploading jobflow for linux/%s (%d MB)", p.architecture(), len(p.binary)/1e6))
	_, err := s.store.Put(ctx, p.binaryPath(), p.binary, infra.Write{})
	return err
}

// publish makes the fleet ready for machines, and only then lets coordinators find it.
func (s *Stack) publish(ctx context.Context, p proposal, found *types.Stack) error {
	if err := s.upload(ctx, p); err != nil {
		return err
	}
	g := &group{groups: s.groups, name: p.group(), region: s.cfg.Region}
	if err := g.stopRebalancing(ctx); err != nil {
		return err
	}
	if err := s.store.DeleteFolder(ctx, failuresPath(p.root(), p.Fleet)); err != nil {
		return err
	}
	r := record{Group: g.name, Region: g.region, Slots: p.slots(), MaxWorkers: p.MaxWorkers, EMR: emrOf(found)}
	_, err := task.Write(ctx, s.store, recordPath(p.root(), p.Fleet), r, infra.Write{})
	return err
}

func (s *Stack) account(ctx context.Context) (id string, err error) {
	service := awsconfig.NewService("STS", s.cfg)
	err = call(ctx, service, "sts:GetCallerIdentity", "the AWS account", func() error {
		out, err := sts.NewFromConfig(direct(s.cfg, service)).GetCallerIdentity(ctx, &sts.GetCallerIdentityInput{})
		if err == nil {
			id = aws.ToString(out.Account)
		}
		return err
	})
	return id, err
}

// bucketExists refuses a bucket of another owner, since the default name can be guessed.
func (s *Stack) bucketExists(ctx context.Context, bucket string, owner *string) (bool, error) {
	service := awsconfig.NewService("S3", s.cfg)
	client := s3.NewFromConfig(direct(s.cfg, service), func(o *s3.Options) { o.UsePathStyle = o.BaseEndpoint != nil })
	var status int
	err := call(ctx, service, "s3:ListBucket", "bucket "+bucket, func() error {
		_, err := client.HeadBucket(ctx, &s3.HeadBucketInput{Bucket: &bucket, ExpectedBucketOwner: owner})
		status, _ = awsconfig.Response(err)
		return err
	})
	switch status {
	case http.StatusNotFound:
		return false, nil
	case http.StatusForbidden:
		return false, refusal{fmt.Errorf("the bucket %s belongs to another account, or these credentials lack s3:ListBucket on it: give another --bucket", bucket)}
	case http.StatusMovedPermanently:
		return false, refusal{fmt.Errorf("the bucket %s is not in %s: set AWS_REGION to its region, or give another --bucket", bucket, s.cfg.Region)}
	}
	return err == nil, err
}
