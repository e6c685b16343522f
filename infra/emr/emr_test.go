package emr_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	gocmp "github.com/google/go-cmp/cmp"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/flow/layout"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/infra/emr"
	"github.com/jobflow/jobflow/infra/memory"
	"github.com/jobflow/jobflow/localstack/fakeemr"
	"github.com/jobflow/jobflow/steps"
	"github.com/jobflow/jobflow/steps/cluster"
)

func connect(t *testing.T, url string) cluster.API {
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	return emr.New(aws.Config{
		Region: "us-east-1", BaseEndpoint: &url, RetryMaxAttempts: 5,
		Credentials: credentials.NewStaticCredentialsProvider("test", "test", ""),
	})
}

// requests returns the engine's own requests, with every optional part that needs no other service.
func requests(t *testing.T) (cluster.RunJobFlow, cluster.AddJobFlowSteps) {
	f := &flow.Flow{EMR: flow.EMR{Instances: 3, Spot: true}, Bootstrap: flow.Bootstrap{
		Actions: []flow.Action{{Name: "packages"}}, Properties: map[string]string{"yarn.log-aggregation-enable": "true"},
	}}
	engine := cluster.New(nil, nil, cluster.Config{Root: "s3://b/root", Run: layout.Token(), Flow: f})
	job := &steps.Job{ID: "job_1_0001", Path: "count", Scratch: "s3://b/root/scratch", Step: flow.Step{MapReduce: &flow.MapReduce{}}}
	if _, err := engine.Plan(t.Context(), job, nil, 1); err != nil {
		t.Fatal(err)
	}
	all, err := engine.Preview(job)
	if err != nil {
		t.Fatal(err)
	}
	return *all.RunJobFlow, all.AddJobFlowSteps[0]
}

// TestClusterLifetime runs against the server that the environment names, such as moto, or else against fakeemr.
func TestClusterLifetime(t *testing.T) {
	ctx := t.Context()
	start, add := requests(t)
	url := cmp.Or(os.Getenv("AWS_ENDPOINT_URL_EMR"), os.Getenv("AWS_ENDPOINT_URL"))
	if url == "" {
		store := memory.NewStore()
		for _, action := range start.BootstrapActions {
			if _, err := store.Put(ctx, action.ScriptBootstrapAction.Path, []byte("#!/bin/sh\nsleep 60\n"), infra.Write{}); err != nil {
				t.Fatal(err)
			}
		}
		url = fakeemr.Start(t, fakeemr.Config{Store: store}).URL
	}
	api := connect(t, url)

	id, err := api.StartCluster(ctx, start)
	if err != nil {
		t.Fatal(err)
	}
	if ids, err := api.FindClusters(ctx, start.Name); err != nil || !slices.Equal(ids, []string{id}) {
		t.Errorf("found %v, %v; want %s", ids, err, id)
	}
	add.Cluster = id
	var added []string
	for range 51 {
		step, err := api.AddStep(ctx, add)
		if err != nil {
			t.Fatal(err)
		}
		added = append(added, step)
	}
	first, marker, err := api.ListSteps(ctx, cluster.StepQuery{Cluster: id})
	rest, _, restErr := api.ListSteps(ctx, cluster.StepQuery{Cluster: id, Marker: marker})
	if err != nil || restErr != nil || len(first) != 50 || len(rest) != 1 {
		t.Errorf("pages of %d and %d steps, %v, %v", len(first), len(rest), err, restErr)
	}
	page, _, err := api.ListSteps(ctx, cluster.StepQuery{Cluster: id, IDs: added[7:8], Active: true})
	if want := []cluster.Status{{ID: added[7], Name: add.Steps[0].Name, State: "PENDING"}}; err != nil || !slices.Equal(page, want) {
		t.Errorf("listed %v, %v; want %v", page, err, want)
	}

	if err := api.EndClusters(ctx, []string{id}); err != nil {
		t.Fatal(err)
	}
	if status, err := api.DescribeCluster(ctx, id); err != nil || status.State != "TERMINATED" || status.Name != start.Name {
		t.Errorf("described %+v, %v", status, err)
	}
	if ids, err := api.FindClusters(ctx, start.Name); err != nil || len(ids) > 0 {
		t.Errorf("found %v, %v after its end", ids, err)
	}
}

func TestWhatIsPreviewedIsWhatIsSent(t *testing.T) {
	bodies := make(chan []byte, 2)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		bodies <- body
		_, _ = io.WriteString(w, `{"JobFlowId": "j-1", "StepIds": ["s-1"]}`)
	}))
	defer server.Close()
	api := connect(t, server.URL)
	start, add := requests(t)
	start.Instances.Subnet = "subnet-1"
	_, startErr := api.StartCluster(t.Context(), start)
	_, addErr := api.AddStep(t.Context(), add)
	if err := errors.Join(startErr, addErr); err != nil {
		t.Fatal(err)
	}
	for _, request := range []any{start, add} {
		var previewed, sent any
		data, err := json.Marshal(request)
		err = errors.Join(err, json.Unmarshal(data, &previewed), json.Unmarshal(<-bodies, &sent))
		if diff := gocmp.Diff(previewed, sent); err != nil || diff != "" {
			t.Errorf("error %v (-previewed +sent):\n%s", err, diff)
		}
	}
}

func TestFailuresAreClassifiedAndNeverRetried(t *testing.T) {
	classes := []error{cluster.ErrThrottled, cluster.ErrNoReply, cluster.ErrFull}
	for name, c := range map[string]struct {
		status int
		body   string
		want   error
	}{
		"throttled":      {400, `{"__type": "ThrottlingException"}`, cluster.ErrThrottled},
		"full":           {400, `{"__type": "ValidationException", "message": "Maximum number of active steps (State = 'Running') exceeded."}`, cluster.ErrFull},
		"refused":        {400, `{"__type": "AccessDeniedException"}`, nil},
		"server error":   {500, `{"__type": "InternalServerError"}`, cluster.ErrNoReply},
		"garbled reply":  {200, `{"StepIds": [`, cluster.ErrNoReply},
		"empty reply":    {200, `{}`, cluster.ErrNoReply},
		"cut connection": {0, ``, cluster.ErrNoReply},
		"nobody listens": {-1, ``, nil},
	} {
		var calls atomic.Int32
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if calls.Add(1); c.status == 0 {
				panic(http.ErrAbortHandler)
			}
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, c.body)
		}))
		if c.status < 0 {
			server.Close()
		}
		_, add := requests(t)
		_, err := connect(t, server.URL).AddStep(t.Context(), add)
		server.Close()
		misjudged := slices.ContainsFunc(classes, func(class error) bool { return errors.Is(err, class) != errors.Is(c.want, class) })
		if err == nil || misjudged || calls.Load() > 1 {
			t.Errorf("%s: %v after %d calls; want %v", name, err, calls.Load(), c.want)
		}
	}
}
