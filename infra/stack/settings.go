// Package stack sets up a root's bucket and one of its fleets as a CloudFormation
// stack, and scales that fleet's Auto Scaling group.
package stack

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/infra"
)

// ErrRefused marks an error that came before anything was changed.
var ErrRefused = errors.New("refused")

type refusal struct{ error }

func (refusal) Is(target error) bool { return target == ErrRefused }

// ID names a stack. Stacks of one Name share a bucket, and each serves one fleet.
type ID struct {
	Name  string `json:"name"`
	Fleet string `json:"fleet"`
}

func (id ID) stackName() string {
	if id.Fleet == layout.DefaultFleet {
		return id.Name
	}
	return id.Name + "-" + strings.ReplaceAll(id.Fleet, "_", "-")
}

func (id ID) check() error {
	return errors.Join(
		match("--name", `[a-z]([a-z0-9-]{0,22}[a-z0-9])?`, "at most 24 small letters, digits and hyphens, a letter first", id.Name),
		match("--fleet", `[\w-]{1,32}`, "at most 32 letters, digits, _ and -", id.Fleet),
	)
}

// Settings describes a stack. A zero field keeps the stack's present value, or
// takes the default; an empty list that is not nil clears one.
type Settings struct {
	Bucket        string   `json:"bucket"`
	MaxWorkers    int      `json:"max_workers"`
	InstanceTypes []string `json:"instance_types"`
	Spot          *bool    `json:"spot"`
	// Slots is per machine. It stays 0 where it follows from the instance types.
	Slots int `json:"slots,omitempty"`
	// Disk is in GiB.
	Disk     int           `json:"disk"`
	IdleExit time.Duration `json:"idle_exit"`
	Image    string        `json:"image,omitempty"`
	// Read and Write hold the buckets, or folders of buckets, that workers may reach.
	Read  []string `json:"read,omitempty"`
	Write []string `json:"write,omitempty"`
	// Policies holds the ARNs of more IAM policies for the machines.
	Policies []string `json:"policies,omitempty"`
	// Secrets names the variables that workers take from Parameter Store.
	Secrets []string `json:"secrets,omitempty"`
	// VPC and Subnets are a network to use in place of the region's default one.
	VPC     string   `json:"vpc,omitempty"`
	Subnets []string `json:"subnets,omitempty"`
	EMR     *bool    `json:"emr"`
}

// Defaults returns the settings of a new stack.
func Defaults(bucket string) Settings {
	return Settings{
		// With two types, a shortage of one stops nothing.
		Bucket: bucket, MaxWorkers: 10, InstanceTypes: []string{"m6i.xlarge", "m5.xlarge"},
		Spot: new(false), Disk: 100, IdleExit: 5 * time.Minute, EMR: new(false),
	}
}

// with returns the settings after a change.
func (s Settings) with(change Settings) Settings {
	list := func(changed, present []string) []string {
		if changed == nil {
			return present
		}
		return slices.Compact(slices.Clone(changed))
	}
	if change.InstanceTypes != nil {
		s.Slots = 0
	}
	return Settings{
		Bucket:        cmp.Or(strings.TrimSuffix(strings.TrimPrefix(change.Bucket, "s3://"), "/"), s.Bucket),
		MaxWorkers:    cmp.Or(change.MaxWorkers, s.MaxWorkers),
		InstanceTypes: list(change.InstanceTypes, s.InstanceTypes),
		Spot:          cmp.Or(change.Spot, s.Spot),
		Slots:         cmp.Or(change.Slots, s.Slots),
		Disk:          cmp.Or(change.Disk, s.Disk),
		IdleExit:      cmp.Or(change.IdleExit, s.IdleExit),
		Image:         cmp.Or(change.Image, s.Image),
		Read:          list(folders(change.Read), s.Read),
		Write:         list(folders(change.Write), s.Write),
		Policies:      list(change.Policies, s.Policies),
		Secrets:       list(change.Secrets, s.Secrets),
		VPC:           cmp.Or(change.VPC, s.VPC),
		Subnets:       list(change.Subnets, s.Subnets),
		EMR:           cmp.Or(change.EMR, s.EMR),
	}
}

// folders turns bucket names and S3 paths into bucket/key. What is neither is left for check.
func folders(written []string) []string {
	plain := slices.Clone(written)
	for i, path := range written {
		if location, err := infra.Locate("/", path); err == nil && infra.IsRemote(location) {
			path = strings.TrimPrefix(location, "s3://")
		}
		plain[i] = strings.TrimRight(path, "/")
	}
	return plain
}

const bucketPattern = `[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]`

// check also keeps out of the settings whatever IAM, CloudFormation or the shell would interpret.
func (s Settings) check() error {
	const folder, folderHelp = bucketPattern + `(/[^*?$\pC]+)?`, "a bucket or s3://bucket/folder, with no * ? or $"
	problems := []error{
		match("--bucket", bucketPattern, "a bucket's name: 3 to 63 small letters, digits, dots and hyphens", s.Bucket),
		match("--read", folder, folderHelp, s.Read...),
		match("--write", folder, folderHelp, s.Write...),
		match("--policy", `arn:[a-z-]+:iam::(aws|\d{12}):policy/[\w+=,.@/-]+`, "the ARN of an IAM policy", s.Policies...),
		match("--secret", `[A-Za-z_]\w*`, "the name of a variable, without its value", s.Secrets...),
		match("--image", `(ami-[0-9a-f]+|latest)?`, "an image's id (ami-…), or latest", s.Image),
		match("--vpc", `(vpc-[0-9a-f]+)?`, "a VPC's id (vpc-…)", s.VPC),
		match("--subnet", `subnet-[0-9a-f]+`, "a subnet's id (subnet-…)", s.Subnets...),
		within("--max-workers", s.MaxWorkers, 1, 5000),
		within("--slots", s.Slots, 0, 4096),
		within("--disk", s.Disk, 8, 16384),
		s.checkMachines(),
	}
	if s.IdleExit < time.Second {
		problems = append(problems, fmt.Errorf("--idle-exit is %s: give at least 1s", s.IdleExit))
	}
	if (s.VPC == "") != (len(s.Subnets) == 0) {
		problems = append(problems, errors.New("--vpc and --subnet go together: give both, or neither for the default VPC"))
	}
	return errors.Join(problems...)
}

func (s Settings) checkMachines() error {
	if len(s.InstanceTypes) == 0 {
		return errors.New("--instance-type is empty: give one such as m6i.xlarge")
	}
	if err := match("--instance-type", `[a-z][a-z0-9-]*\.[a-z0-9-]+`, "a type such as m6i.xlarge", s.InstanceTypes...); err != nil {
		return err
	}
	for _, kind := range s.InstanceTypes {
		if architecture(kind) != s.architecture() {
			return fmt.Errorf("--instance-type: %s is %s and %s is %s: give types of one architecture",
				s.InstanceTypes[0], s.architecture(), kind, architecture(kind))
		} else if s.Slots == 0 && processors(kind) == 0 {
			return fmt.Errorf("--instance-type: the name %s does not say how many CPUs it has: give --slots", kind)
		}
	}
	return nil
}

func match(option, pattern, want string, values ...string) error {
	whole := regexp.MustCompile("^(?:" + pattern + ")$")
	for _, value := range values {
		if !whole.MatchString(value) {
			return fmt.Errorf("%s is %.100q: give %s", option, value, want)
		}
	}
	return nil
}

func within(option string, value, least, most int) error {
	if value < least || value > most {
		return fmt.Errorf("%s is %d: give a number from %d to %d", option, value, max(least, 1), most)
	}
	return nil
}

func (s Settings) architecture() string { return architecture(s.InstanceTypes[0]) }

// architecture tells Graviton by the g after a type's generation.
func architecture(instanceType string) string {
	if regexp.MustCompile(`^(a1\.|[a-z]+\d+g)`).MatchString(instanceType) {
		return "arm64"
	}
	return "amd64"
}

// slots is what the smallest of the types has CPUs for, unless it was set.
func (s Settings) slots() int {
	smallest := slices.MinFunc(s.InstanceTypes, func(a, b string) int { return processors(a) - processors(b) })
	return cmp.Or(s.Slots, processors(smallest))
}

// processors returns the CPUs that a type's size stands for, or 0.
func processors(instanceType string) int {
	switch _, size, _ := strings.Cut(instanceType, "."); size {
	case "nano", "micro", "small", "medium":
		return 1
	case "large":
		return 2
	case "xlarge":
		return 4
	default:
		times, _ := strconv.Atoi(strings.TrimSuffix(size, "xlarge"))
		return 4 * times
	}
}
