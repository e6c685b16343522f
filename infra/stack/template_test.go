package stack

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/goccy/go-yaml"
)

func sketch(t *testing.T, settings Settings) (string, error) {
	return Sketch(t.Context(), testID, Change{settings, linuxBinary}, func(string) {})
}

// lookUp returns what lies at a path under the template's Resources, or the zero value.
func lookUp[T any](t *testing.T, body, at string) (value T) {
	path, err := yaml.PathString("$.Resources." + at)
	if err == nil {
		err = path.Read(strings.NewReader(body), &value)
	}
	if err != nil && !yaml.IsNotFoundNodeError(err) {
		t.Fatalf("%s: %v", at, err)
	}
	return value
}

func TestTemplateProperties(t *testing.T) {
	const (
		machine  = "Machine.Properties.LaunchTemplateData."
		onDemand = "Group.Properties.MixedInstancesPolicy.InstancesDistribution.OnDemandPercentageAboveBaseCapacity"
	)
	for _, test := range []struct {
		settings Settings
		want     map[string]string
	}{
		{Settings{Bucket: "s3://0123/"}, map[string]string{
			"Bucket.DeletionPolicy":        "Retain",
			"Bucket.UpdateReplacePolicy":   "Retain",
			"Bucket.Properties.BucketName": "0123",
			"Bucket.Properties.PublicAccessBlockConfiguration.BlockPublicPolicy": "true",
			"Bucket.Properties.LifecycleConfiguration.Rules[0].Prefix":           "jobflow/scratch/",
			"Bucket.Properties.LifecycleConfiguration.Rules[1].ExpirationInDays": "",
			"TaskQueue.Properties.MessageRetentionPeriod":                        "1209600",
			"Firewall.Properties.SecurityGroupIngress":                           "",
			"Group.Properties.DesiredCapacity":                                   "",
			"Group.Properties.NewInstancesProtectedFromScaleIn":                  "true",
			machine + "MetadataOptions.HttpTokens":                               "required",
			machine + "InstanceInitiatedShutdownBehavior":                        "terminate",
			machine + "BlockDeviceMappings[0].Ebs.Encrypted":                     "true",
			onDemand: "100", "EMRServiceRole.Type": "",
		}},
		{Settings{Spot: new(true), EMR: new(true), MaxWorkers: 50, VPC: "vpc-1", Subnets: []string{"subnet-1", "subnet-2"}}, map[string]string{
			onDemand: "0", "EMRServiceRole.Type": "AWS::IAM::Role", "Firewall.Properties.VpcId": "vpc-1",
			"Group.Properties.MaxSize": "50", "Group.Properties.VPCZoneIdentifier[1]": "subnet-2",
		}},
	} {
		body, err := sketch(t, test.settings)
		if err != nil {
			t.Fatal(err)
		}
		for at, want := range test.want {
			if got := lookUp[string](t, body, at); got != want {
				t.Errorf("%s is %q, want %q", at, got, want)
			}
		}
		script := lookUp[map[string]string](t, body, machine+"UserData")["Fn::Base64"]
		if output, err := exec.Command("bash", "-nc", script).CombinedOutput(); err != nil || !strings.HasPrefix(script, "#!/bin/bash\n") {
			t.Errorf("%v: %s in\n%s", err, output, script)
		}
		if len(body) > 51200 || len(script) > 16<<10 {
			t.Errorf("AWS would refuse a template of %d bytes with a script of %d", len(body), len(script))
		}
	}
}

func TestWorkersWriteOnlyWhereTheyAreLet(t *testing.T) {
	body, err := sketch(t, Settings{Bucket: "own", Read: []string{"logs"}, Write: []string{`s3://out/a "b": #c/`}})
	if err != nil {
		t.Fatal(err)
	}
	type statement struct {
		Action   []string            `yaml:"Action"`
		Resource []map[string]string `yaml:"Resource"`
	}
	var got []string
	for i := range 3 {
		s := lookUp[statement](t, body, fmt.Sprintf("WorkerRole.Properties.Policies[0].PolicyDocument.Statement[%d]", i))
		_, objects, _ := strings.Cut(s.Resource[1]["Fn::Sub"], ":::")
		got = append(got, fmt.Sprintf("%s %t", objects, slices.Contains(s.Action, "s3:PutObject")))
	}
	if want := []string{"logs/* false", `out/a "b": #c/* true`, "own/* true"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	for want, settings := range map[string]Settings{
		"--bucket":            {Bucket: "My_Bucket"},
		"--read":              {Read: []string{"s3://logs/*"}},
		"--write":             {Write: []string{"./out"}},
		"--secret":            {Secrets: []string{"TOKEN=$(id)"}},
		"--policy":            {Policies: []string{"ReadOnly"}},
		"--max-workers is -1": {MaxWorkers: -1},
		"--idle-exit":         {IdleExit: -time.Second},
		"go together":         {VPC: "vpc-1"},
		"one architecture":    {InstanceTypes: []string{"m5.large", "m7g.large"}},
		"give --slots":        {InstanceTypes: []string{"m5.metal"}},
		"is empty":            {InstanceTypes: []string{}},
		"a stack holds 4096":  {Read: slices.Repeat([]string{"bucket-a", "bucket-b"}, 300)},
	} {
		_, err := sketch(t, settings)
		wantError(t, err, want)
	}
}

func TestInstanceTypesGiveArchitectureAndSlots(t *testing.T) {
	for types, want := range map[string]string{
		"m6i.xlarge": "amd64 4", "g4dn.2xlarge": "amd64 8", "m7i-flex.large": "amd64 2", "c5.12xlarge r5.4xlarge": "amd64 16",
		"c7gn.medium": "arm64 1", "g5g.xlarge": "arm64 4", "im4gn.large": "arm64 2", "a1.large": "arm64 2",
	} {
		s := Settings{InstanceTypes: strings.Fields(types)}
		if got := fmt.Sprint(s.architecture(), " ", s.slots()); got != want {
			t.Errorf("%s: got %s, want %s", types, got, want)
		}
	}
}

func TestBinaryIsBuiltWhenThisOneDoesNotFit(t *testing.T) {
	tools := t.TempDir()
	t.Setenv("PATH", tools)
	_, err := findBinary(t.Context(), "", "arm64", func(string) {})
	wantError(t, err, "GOARCH=arm64 go build -o jobflow-linux ./cmd/jobflow` and give it with --binary")

	toolchain := filepath.Join(tools, "go")
	if err := os.WriteFile(toolchain, []byte("#!/bin/sh\nprintf %s $GOOS/$GOARCH/$CGO_ENABLED >\"$5\"\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	if built, err := findBinary(t.Context(), "", "arm64", func(string) {}); string(built) != "linux/arm64/0" {
		t.Errorf("built %q, %v", built, err)
	}
	_, err = findBinary(t.Context(), toolchain, "arm64", func(string) {})
	wantError(t, err, "is not a jobflow binary")
}
