//go:build moto && linux

package localstack

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/client"
	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/infra/s3store"
	"github.com/jobflow/jobflow/infra/sqsqueue"
	"github.com/jobflow/jobflow/infra/stack"
	"github.com/jobflow/jobflow/localstack/standin"
)

// cloud is a site whose root and fleet are a stack on moto.
type cloud struct {
	*site
	name string
}

func newCloud(t *testing.T, options ...string) *cloud {
	t.Parallel()
	if os.Getenv("AWS_ENDPOINT_URL") == "" {
		t.Fatal("the tag moto needs AWS_ENDPOINT_URL to name a moto_server")
	}
	server := standin.Start(t)
	c := &cloud{name: "t" + layout.Token(), site: &site{
		T: t, dir: t.TempDir(), server: server, store: s3store.New(server.Config()), queues: sqsqueue.New(server.Config()),
	}}
	c.env = append(server.Env(), "SITE="+c.dir)
	if runtime.GOARCH == "arm64" {
		options = append(options, "--instance-type", "m7g.xlarge")
	}
	c.root = layout.Root(strings.TrimSpace(c.infra(0, "up", options...).stdout()))
	c.bucket = strings.TrimSuffix(string(c.root), "/jobflow")
	c.env = append(c.env, "JOBFLOW_ROOT="+string(c.root))
	return c
}

func (c *cloud) infra(status int, command string, options ...string) *process {
	c.Helper()
	return c.exits(status, append([]string{"infra", command, "--name", c.name}, options...)...)
}

func (c *cloud) status() client.StackStatus {
	c.Helper()
	return decode[client.StackStatus](c.infra(0, "status", "--json"))
}

func (c *cloud) grow(slots int) (bool, error) {
	return stack.NewScaler(c.server.Config(), c.store).Grow(c.Context(), c.root, layout.DefaultFleet, slots)
}

// growTo asks for slots, and returns the machines that there are then.
func (c *cloud) growTo(slots int) []stack.Machine {
	c.Helper()
	_, err := c.grow(slots)
	c.check(err)
	return c.status().Machines
}

func (c *cloud) wantDesired(want int) {
	c.Helper()
	if got := c.status().Desired; got != want {
		c.Fatalf("the desired capacity is %d, want %d", got, want)
	}
}

// userData asks EC2 for the script that an instance was started with.
func (c *cloud) userData(instance string) string {
	form := url.Values{"Action": {"DescribeInstanceAttribute"}, "Version": {"2016-11-15"}, "InstanceId": {instance}, "Attribute": {"userData"}}
	request, err := http.NewRequest(http.MethodPost, c.server.URL, strings.NewReader(form.Encode()))
	c.check(err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	request.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential=test/20270101/us-east-1/ec2/aws4_request, SignedHeaders=host, Signature=0")
	response, err := http.DefaultClient.Do(request)
	c.check(err)
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	value := regexp.MustCompile(`<value>([^<]+)</value>`).FindSubmatch(body)
	if value == nil {
		c.Fatalf("no user data in %s", body)
	}
	script, err := base64.StdEncoding.DecodeString(string(value[1]))
	c.check(err)
	return string(script)
}

// machineTools stand in for the programs of a machine. The AWS CLI's calls go to moto.
var machineTools = map[string]string{
	"shutdown": `echo "$*" >>"$JOBFLOW_MACHINE_PREFIX/shutdown"`,
	"sleep":    `exec /bin/sleep 0.1`,
	"systemctl": `[ "$1" = start ] || exit 0
$(sed -n 's/^ExecStart=//p' "$JOBFLOW_MACHINE_PREFIX/etc/systemd/system/$3.service") &
echo $! >"$JOBFLOW_MACHINE_PREFIX/pid"
wait`,
	"aws": `send=(curl -sS --fail --noproxy '*' --aws-sigv4 "aws:amz:$AWS_REGION:$1" --user test:test)
case "$*" in
's3 cp --only-show-errors - s3://'*) "${send[@]}" -X PUT -H 'Content-Type: text/plain' --data-binary @- "$AWS_ENDPOINT_URL/${5#s3://}" ;;
's3 cp --only-show-errors s3://'*) "${send[@]}" -o "$5" "$AWS_ENDPOINT_URL/${4#s3://}" ;;
'ssm get-parameter --name '*) echo "value of $4" ;;
'autoscaling terminate-instance-in-auto-scaling-group --instance-id '*' --should-decrement-desired-capacity')
  [ ! -e "$SITE/meanwhile" ] || "$SITE/meanwhile"
  "${send[@]}" -d "Action=TerminateInstanceInAutoScalingGroup&Version=2011-01-01&InstanceId=$4&ShouldDecrementDesiredCapacity=true" "$AWS_ENDPOINT_URL" ;;
*) exit 252 ;;
esac`,
}

// machine is an instance's start-up script, running here under a folder of its own.
type machine struct {
	*cloud
	id        string
	reclaimed atomic.Bool
	done      chan struct{}
}

// ServeHTTP is the machine's metadata service, which wants IMDSv2.
func (m *machine) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch item := strings.TrimPrefix(r.URL.Path, "/latest/meta-data/"); {
	case r.Method == http.MethodPut && r.URL.Path == "/latest/api/token":
		fmt.Fprint(w, "token")
	case r.Header.Get("X-aws-ec2-metadata-token") != "token":
		w.WriteHeader(http.StatusUnauthorized)
	case item == "instance-id":
		fmt.Fprint(w, m.id)
	case item == "placement/region":
		fmt.Fprint(w, "us-east-1")
	case item == "spot/instance-action" && m.reclaimed.Load():
		fmt.Fprint(w, `{"action": "terminate"}`)
	default:
		http.NotFound(w, r)
	}
}

func (c *cloud) boot(instance stack.Machine, env ...string) *machine {
	m := &machine{cloud: c, id: instance.ID, done: make(chan struct{})}
	script := c.userData(m.id)
	if strings.Count(script, "169.254.169.254") != 1 || !strings.Contains(script, "=${AWS_EC2_METADATA_SERVICE_ENDPOINT:-http://169.254.169.254}") {
		c.Fatalf("not running a script whose metadata address cannot be overridden:\n%s", script)
	}
	metadata := httptest.NewServer(m)
	c.Cleanup(metadata.Close)
	c.write(m.id+"/user-data", script)
	for name, text := range machineTools {
		c.write(m.id+"/bin/"+name, "#!/bin/bash\n"+text+"\n")
	}
	prefix := filepath.Join(c.dir, m.id)
	console, err := os.Create(filepath.Join(prefix, "console"))
	c.check(err)
	defer console.Close()
	command := exec.Command(filepath.Join(prefix, "user-data"))
	command.Stdout, command.Stderr, command.SysProcAttr = console, console, &syscall.SysProcAttr{Setpgid: true}
	command.Env = slices.Concat(c.server.Env(), env, []string{
		"PATH=" + prefix + "/bin:" + filepath.Dir(binary) + ":/usr/bin:/bin", "HOME=" + prefix, "SITE=" + c.dir,
		"JOBFLOW_MACHINE_PREFIX=" + prefix, "AWS_EC2_METADATA_SERVICE_ENDPOINT=" + metadata.URL,
	})
	c.check(command.Start())
	go func() {
		defer close(m.done)
		_ = command.Wait() // What counts is the call of shutdown.
	}()
	c.Cleanup(func() {
		_ = syscall.Kill(-command.Process.Pid, syscall.SIGKILL) // Usually nothing is left.
		<-m.done
		if c.Failed() {
			c.Logf("%s:\n%s\n%s", m.id, c.read(m.id+"/console"), c.read(m.id+"/var/lib/jobflow/worker.log"))
		}
		_ = exec.Command("chmod", "-R", "u+w", prefix).Run() // The cache's folders are read-only.
	})
	return m
}

func (m *machine) shutsDown() {
	m.Helper()
	m.await(m.id+" shuts down", func() bool { return m.read(m.id+"/shutdown") == "-h now\n" })
	<-m.done
}

func (m *machine) isInGroup() bool {
	return slices.ContainsFunc(m.status().Machines, func(other stack.Machine) bool { return other.ID == m.id })
}

func TestStackIsCreatedUpdatedScaledAndDeleted(t *testing.T) {
	c := newCloud(t)
	queues := []string{c.root.DeadLetterQueue(), c.root.DetachedQueue("default"), c.root.TaskQueue("default")}
	if got, _ := c.queues.List(t.Context(), c.root.QueuePrefix()); !slices.Equal(got, queues) {
		t.Fatalf("queues %v, want %v", got, queues)
	}
	c.wantDesired(0)
	c.infra(0, "up", "--max-workers", "3", "--spot", "--emr", "--read", "s3://logs/2027")
	for _, step := range []struct{ slots, machines int }{{1, 1}, {5, 2}, {1, 2}, {1000, 3}} {
		if got := len(c.growTo(step.slots)); got != step.machines {
			t.Fatalf("%d slots gave %d machines, want %d", step.slots, got, step.machines)
		}
	}

	c.infra(0, "up").says("is up to date")
	c.infra(2, "up", "--max-workers", "1").says("3 machines are running")
	status := c.status()
	if status.Desired != 3 || !*status.Settings.Spot || status.EMR == nil || !slices.Equal(status.Settings.Read, []string{"logs/2027"}) {
		t.Fatalf("a repeated up changed something: %+v", status)
	}

	c.write("s3://BUCKET/data/precious", "keep")
	c.infra(0, "down")
	c.infra(0, "down")
	left, _ := c.queues.List(t.Context(), c.root.QueuePrefix())
	groups, err := autoscaling.NewFromConfig(c.server.Config()).DescribeAutoScalingGroups(t.Context(),
		&autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: []string{status.Group}})
	c.check(err)
	if growing, err := c.grow(1); growing || err != nil || len(left)+len(groups.AutoScalingGroups) > 0 || c.status().State != stack.Absent {
		t.Fatalf("after down: growing %t (%v), queues %v, groups %v", growing, err, left, groups.AutoScalingGroups)
	}
	if root := c.infra(0, "up").stdout(); root != string(c.root)+"\n" || c.tree("s3://BUCKET/data")["precious"] != "keep" {
		t.Fatalf("the second stack has the root %q and the data %v", root, c.tree("s3://BUCKET/data"))
	}
}

func TestStackMachineRunsATaskAndEndsItself(t *testing.T) {
	c := newCloud(t, "--idle-exit", "3s", "--secret", "TOKEN")
	c.write("in.txt", "a\n")
	c.write("flow.yaml", `{secrets: [TOKEN], steps: [{name: one, input: in.txt, output: s3://BUCKET/out, mapper: 'echo "$(cat) $TOKEN"'}]}`)
	run := c.start("run", "flow.yaml")
	run.says("its machines are starting")
	c.infra(2, "down").says("is using the fleet")
	m := c.boot(c.status().Machines[0])
	run.exits(0)
	if got, want := c.tree("s3://BUCKET/out")["part-00000"], "a value of /"+c.name+"/TOKEN\n"; got != want {
		t.Errorf("the output is %q, want %q", got, want)
	}
	m.shutsDown()
	if c.wantDesired(0); m.isInGroup() {
		t.Error("the machine is still in the group")
	}
}

func TestStackKeepsARunDetachedAsTheLastMachineLeaves(t *testing.T) {
	c := newCloud(t, "--idle-exit", "3s")
	c.write("flow.yaml", "steps: [{name: one, run: touch $SITE/ran}]")
	c.write("meanwhile", "#!/bin/sh\nrm $0; jobflow run --detach --root "+string(c.root)+" $SITE/flow.yaml\n")
	first := c.boot(c.growTo(1)[0])
	first.shutsDown()
	if c.wantDesired(1); first.isInGroup() {
		t.Fatal("the first machine is still in the group")
	}
	c.boot(c.status().Machines[0])
	c.await("the run succeeds", func() bool {
		return decode[client.Run](c.exits(0, "status", "last", "--json")).State == flow.Succeeded
	})
}

func TestStackMachineHandsItsTaskBackWhenItIsStopped(t *testing.T) {
	for name, stop := range map[string]func(*machine){
		"spot notice": func(m *machine) { m.reclaimed.Store(true) },
		"shutdown":    func(m *machine) { m.check(exec.Command("bash", "-c", "kill "+m.read(m.id+"/pid")).Run()) },
	} {
		t.Run(name, func(t *testing.T) {
			c := newCloud(t, "--spot")
			c.write("flow.yaml", "steps: [{name: one, fleet: default, run: 'test -e $SITE/begun || { echo >$SITE/begun; /bin/sleep 170; exit 1; }'}]")
			m := c.boot(c.growTo(1)[0])
			run := c.start("run", "flow.yaml")
			c.await("the task begins", func() bool { return c.read("begun") != "" })
			stop(m)
			m.shutsDown()
			// The group is to replace it.
			c.wantDesired(1)
			if workers := strings.TrimSpace(c.exits(0, "workers", "--json").stdout()); strings.Contains(workers, "slots") {
				t.Errorf("the worker did not sign off: %s", workers)
			}
			c.worker()
			run.exits(0)
		})
	}
}

func TestStackStopsGrowingWhenItsMachinesFail(t *testing.T) {
	c := newCloud(t)
	machines := c.growTo(12)
	c.boot(machines[0], "JOBFLOW_CACHE=/dev/null/cache").shutsDown()
	c.write(c.objects(string(c.root) + "/binaries")[0].Path, "#!/bin/sh\necho >$SITE/ran\n")
	c.boot(machines[1]).shutsDown()
	c.boot(machines[2]).shutsDown()

	status := c.status()
	problems := strings.Join(status.Problems, "\n")
	if status.Desired != 0 || c.read("ran") != "" || !strings.Contains(problems, "keeps crashing") || !strings.Contains(problems, "did NOT match") {
		t.Fatalf("after three failures: %+v", status)
	}
	if growing, err := c.grow(1); growing || err == nil {
		t.Errorf("the fleet still grows: %t, %v", growing, err)
	}
	c.wantDesired(0)
}
