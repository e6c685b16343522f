package stack

import (
	"cmp"
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/infra/memory"
)

const testRoot = layout.Root("s3://jobflow-123456789012-eu-west-1/jobflow")

var testID = ID{"jobflow", "default"}

// linuxBinary is a program that passes for jobflow on linux/amd64.
var linuxBinary string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "jobflow-stack-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	linuxBinary = filepath.Join(dir, "jobflow")
	build := exec.Command("sh", "-ec", "echo module "+mainPackage+" >go.mod; echo 'package main; func main() {}' >main.go; go build -buildvcs=false -o jobflow")
	build.Dir, build.Env = dir, append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH=amd64")
	if output, err := build.CombinedOutput(); err != nil {
		panic(string(output))
	}
	m.Run()
}

// account plays one stack, its bucket and its group. It is the SDK's HTTP client, so no request leaves the process.
type account struct {
	*testing.T
	store  infra.Store
	queues infra.Queues

	bucketStatus int
	// state is empty without a stack. After one look, the stack is in the state next.
	state, next, body, design string
	// outcome replaces the next success, and events is then the stack's history.
	outcome, events string
	desired         int
	machines        []string
	activity        string
	// loseReply names an action whose first reply is lost.
	loseReply string
	tokens    []string
	actions   []string
}

func newAccount(t *testing.T) *account {
	return &account{T: t, store: memory.NewStore(), queues: memory.NewQueues(), bucketStatus: http.StatusNotFound}
}

func (a *account) config() aws.Config {
	return aws.Config{
		Region: "eu-west-1", Credentials: credentials.NewStaticCredentialsProvider("test", "test", ""),
		BaseEndpoint: new("http://127.0.0.1"), HTTPClient: a,
	}
}

func (a *account) check(err error) {
	a.Helper()
	if err != nil {
		a.Fatal(err)
	}
}

func (a *account) stack() *Stack {
	s, err := New(a.config(), a.store, a.queues, testID, func(string) {})
	a.check(err)
	return s
}

func (a *account) tryUp(settings Settings) (Status, error) {
	return a.stack().Up(a.Context(), Change{settings, linuxBinary})
}

func (a *account) up(settings Settings) Status {
	a.Helper()
	status, err := a.tryUp(settings)
	a.check(err)
	return status
}

func (a *account) grow(slots int) (bool, error) {
	return NewScaler(a.config(), a.store).Grow(a.Context(), testRoot, "default", slots)
}

func (a *account) Do(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	if r.Method == http.MethodHead {
		w.WriteHeader(a.bucketStatus)
		return w.Result(), nil
	}
	action := r.FormValue("Action")
	a.actions = append(a.actions, action)
	result, refusal := a.answer(action, r)
	if code, message, refused := strings.Cut(refusal, ": "); refused {
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprintf(w, "<ErrorResponse><Error><Code>%s</Code><Message>%s</Message></Error></ErrorResponse>", code, message)
	} else if action == a.loseReply {
		a.loseReply = ""
		w.WriteHeader(http.StatusBadGateway)
	} else {
		fmt.Fprintf(w, "<%sResponse><%[1]sResult>%s</%[1]sResult></%[1]sResponse>", action, result)
	}
	return w.Result(), nil
}

func (a *account) answer(action string, r *http.Request) (result, refusal string) {
	switch action {
	case "GetCallerIdentity":
		return "<Account>123456789012</Account>", ""
	case "DescribeStacks":
		if a.state == "" {
			return "", "ValidationError: Stack with id jobflow does not exist"
		}
		result = fmt.Sprintf("<Stacks><member><StackId>arn</StackId><StackStatus>%s</StackStatus><Parameters><member><ParameterKey>Design</ParameterKey>"+
			"<ParameterValue>%s</ParameterValue></member></Parameters></member></Stacks>", a.state, html.EscapeString(a.design))
		a.state = a.next
	case "CreateStack", "UpdateStack":
		return "", a.apply(strings.ToUpper(action[:6]), r)
	case "DeleteStack":
		if len(a.machines) > 0 {
			a.Error("CloudFormation would wait for the protected machines")
		}
		a.state, a.next, a.body, a.outcome = "DELETE_IN_PROGRESS", a.outcome, "", ""
	case "DescribeStackEvents":
		result = "<StackEvents>" + a.events + "</StackEvents>"
	case "DescribeAutoScalingGroups":
		for _, id := range a.machines {
			result += "<member><InstanceId>" + id + "</InstanceId><LifecycleState>InService</LifecycleState></member>"
		}
		result = fmt.Sprintf("<AutoScalingGroups><member><DesiredCapacity>%d</DesiredCapacity><MaxSize>10</MaxSize>"+
			"<Instances>%s</Instances></member></AutoScalingGroups>", a.desired, result)
	case "DescribeScalingActivities":
		if a.activity != "" {
			result = fmt.Sprintf("<Activities><member><StatusCode>Failed</StatusCode><StatusMessage>%s</StatusMessage><StartTime>%s</StartTime></member></Activities>",
				a.activity, time.Now().UTC().Format(time.RFC3339))
		}
	case "SetDesiredCapacity":
		a.desired, _ = strconv.Atoi(r.FormValue("DesiredCapacity"))
	case "TerminateInstanceInAutoScalingGroup":
		a.machines = slices.DeleteFunc(a.machines, func(id string) bool { return id == r.FormValue("InstanceId") })
	case "SuspendProcesses":
	default:
		a.Errorf("unexpected action %s", action)
	}
	return result, ""
}

func (a *account) apply(verb string, r *http.Request) (refusal string) {
	body, token := r.FormValue("TemplateBody"), r.FormValue("ClientRequestToken")
	switch {
	case slices.Contains(a.tokens, token):
		return "TokenAlreadyExistsException: seen"
	case verb == "CREATE" && a.state != "":
		return "AlreadyExistsException: the stack exists"
	case a.state == "ROLLBACK_COMPLETE":
		return "ValidationError: is in ROLLBACK_COMPLETE state and can not be updated"
	case body == a.body:
		return "ValidationError: No updates are to be performed."
	case verb == "CREATE" && a.bucketStatus == http.StatusOK && strings.Contains(body, "AWS::S3::Bucket"):
		a.outcome = "ROLLBACK_COMPLETE"
	}
	a.tokens, a.body, a.design = append(a.tokens, token), body, r.FormValue("Parameters.member.1.ParameterValue")
	a.state, a.next, a.outcome, a.bucketStatus = verb+"_IN_PROGRESS", cmp.Or(a.outcome, verb+"_COMPLETE"), "", http.StatusOK
	return ""
}

// event is one entry of a stack's history. The resource "arn" is the stack itself.
func event(resource, status, reason string) string {
	return fmt.Sprintf("<member><LogicalResourceId>%s</LogicalResourceId><PhysicalResourceId>%[1]s</PhysicalResourceId><ResourceType>T</ResourceType>"+
		"<ResourceStatus>%s</ResourceStatus><ResourceStatusReason>%s</ResourceStatusReason></member>", resource, status, reason)
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got the error %v, want one with %q", err, text)
	}
}
