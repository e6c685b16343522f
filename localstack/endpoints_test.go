package localstack

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/jobflow/jobflow/flow"
	"github.com/jobflow/jobflow/localstack/faultproxy"
)

const oneTask = "steps: [{name: a, fleet: default, run: 'echo a >> $SITE/ran'}]"

func (s *site) serve(handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	s.Cleanup(server.Close)
	return server.URL
}

// denying returns an endpoint that refuses everything, as AWS does for want of a permission.
func (s *site) denying() string {
	return s.serve(func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusForbidden)
		if r.Header.Get("X-Amz-Target") != "" {
			fmt.Fprint(w, `{"__type":"AccessDenied","message":"not allowed"}`)
		} else {
			fmt.Fprint(w, "<Error><Code>AccessDenied</Code><Message>not allowed</Message></Error>")
		}
	})
}

func (s *site) down() string {
	return s.serve(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
}

// withoutRegion names the endpoint in a profile, where it does not imply a region as the variables do.
func (s *site) withoutRegion() []string {
	s.write("config", fmt.Sprintf("[default]\nservices = own\n[services own]\ns3 =\n  endpoint_url = %s\nsqs =\n  endpoint_url = %[1]s\n", s.proxy.URL))
	return []string{
		"AWS_CONFIG_FILE=" + filepath.Join(s.dir, "config"), "AWS_REGION=", "AWS_DEFAULT_REGION=", "HTTPS_PROXY=" + s.down(),
		"AWS_ENDPOINT_URL=", "AWS_ENDPOINT_URL_S3=", "AWS_ENDPOINT_URL_SQS=",
	}
}

func TestAFaultInTheSetUpGivesOneLine(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		env  func(s *site) []string
		says string
		// queues says that the fault is SQS's, which a server does not need in order to start.
		queues bool
	}{
		"credentials": {env: func(*site) []string { return []string{"AWS_ACCESS_KEY_ID=", "AWS_SECRET_ACCESS_KEY="} }, says: "set AWS_ACCESS_KEY_ID"},
		"region":      {env: (*site).withoutRegion, says: "set AWS_REGION"},
		"bucket":      {env: func(s *site) []string { return []string{"JOBFLOW_ROOT=" + s.bucket + "-gone/root"} }, says: "s3://BUCKET-gone"},
		"S3 denied":   {env: func(s *site) []string { return []string{"AWS_ENDPOINT_URL_S3=" + s.denying()} }, says: "allow s3:"},
		"S3 down":     {env: func(s *site) []string { return []string{"AWS_ENDPOINT_URL_S3=" + s.down()} }, says: "cannot reach S3"},
		"SQS denied":  {env: func(s *site) []string { return []string{"AWS_ENDPOINT_URL_SQS=" + s.denying()} }, says: "allow sqs:CreateQueue", queues: true},
		"SQS down":    {env: func(s *site) []string { return []string{"AWS_ENDPOINT_URL_SQS=" + s.down()} }, says: "cannot reach SQS", queues: true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.write("flow.yaml", oneTask)
			broken := s.with(c.env(s)...)
			run, detach, worker := broken.start("run", "flow.yaml"), broken.start("run", "flow.yaml", "--detach"), broken.start("worker")
			refused := []*process{detach, worker, run}
			if !c.queues {
				refused = append(refused, broken.start("serve", "flow.yaml", "--listen", "127.0.0.1:0"))
			}
			for _, p := range refused {
				said := p.exits(2).stderr()
				if s.contains(said, c.says); strings.Count(said, "\n") != 1 {
					t.Errorf("%v took more than a line:\n%s", p.command.Args, said)
				}
			}
			if left := s.objects(s.root.Runs()); len(left) > 0 {
				t.Errorf("the refused runs left %v", left)
			}
		})
	}
}

func TestARunThatSendsNoTasksNeedsNoQueue(t *testing.T) {
	s := newSite(t)
	s.write("flow.yaml", "steps: [{name: here, run: 'true'}, {name: away, fleet: gpu, run: 'true'}]")
	s.with("AWS_ENDPOINT_URL_SQS="+s.denying()).start("run", "flow.yaml", "--step", "here").exits(0)
}

func TestADetachedRunNamesEachFleetThatItWaitsFor(t *testing.T) {
	s := newSite(t)
	s.write("flow.yaml", "steps: [{name: group, fleet: gpu, steps: [{name: a, run: 'true'}]}]")
	s.contains(s.start("run", "flow.yaml", "--detach").exits(0).stderr(), "the fleet default has no live worker", "--fleet gpu")
	s.start("worker")
	s.await("status to name the empty fleet", func() bool {
		return strings.Contains(s.start("status", "last").exits(0).stdout(), "waiting for a worker of the fleet gpu")
	})
}

func TestAFolderMadeInTheConsoleIsAnEmptyInput(t *testing.T) {
	s := newSite(t)
	s.write("s3://BUCKET/in/empty/", "")
	s.write("s3://BUCKET/in/full/", "")
	s.write("s3://BUCKET/in/full/a", "a\n")
	s.write("flow.yaml", "steps: [{name: a, each: {glob: 's3://BUCKET/in/*'}, input: '${{ item }}', mapper: cat, reducer: count, output: 'out/${{ each.index }}'}]")
	s.start("run", "flow.yaml", "--slots", "1").exits(0)
	if empty, full := s.read("out/1/part-00000"), s.read("out/2/part-00000"); empty != "" || full != "a\t1\n" {
		t.Errorf("the outputs are %q and %q", empty, full)
	}
}

func TestRequestsGoToTheEndpointWhateverHostQueuesName(t *testing.T) {
	s := newSite(t)
	elsewhere := s.serve(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("%s went to the queue's host", r.Header.Get("X-Amz-Target"))
	})
	// The real host rides along as the first part of each URL's path.
	queueURL := regexp.MustCompile(`("QueueUrl": ?")http://`)
	renaming := s.serve(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		body = bytes.ReplaceAll(body, []byte(elsewhere+"/"), []byte("http://"))
		request, _ := http.NewRequestWithContext(r.Context(), r.Method, s.server.SQSURL, bytes.NewReader(body))
		request.Header = r.Header
		request.Header.Del("Accept-Encoding")
		reply, err := http.DefaultTransport.RoundTrip(request)
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		defer reply.Body.Close()
		body, _ = io.ReadAll(reply.Body)
		w.WriteHeader(reply.StatusCode)
		_, _ = w.Write(queueURL.ReplaceAll(body, []byte("${1}"+elsewhere+"/")))
	})
	s = s.with("AWS_ENDPOINT_URL_SQS=" + renaming)
	s.write("flow.yaml", oneTask)
	s.worker()
	s.run("flow.yaml")
}

// loseFirstReplies makes every request other than a poll fail once, after it has taken effect.
func (s *site) loseFirstReplies() {
	var seen sync.Map
	s.proxy.SetHook(func(_ context.Context, r faultproxy.Request) faultproxy.Fate {
		if _, again := seen.LoadOrStore(fmt.Sprint(r.Operation, r.Key, r.Messages), true); again || r.Operation == "ReceiveMessage" {
			return faultproxy.Pass
		}
		return faultproxy.LoseReply
	})
}

func TestCallsRetriedAfterLostRepliesMakeOneRunAndOneStep(t *testing.T) {
	t.Parallel()
	for _, detach := range []string{"--detach=false", "--detach=true"} {
		t.Run(detach, func(t *testing.T) {
			s := newSite(t)
			s.loseFirstReplies()
			s.write("added.yaml", strings.TrimPrefix(oneTask, "steps: "))
			s.write("flow.yaml", `steps: [{name: drive, fleet: default, run: 'echo drive >> $SITE/ran; jobflow add-steps --wait $SITE/added.yaml'}]`)
			s.workers(2)
			run := s.awaitDetached(s.run("flow.yaml", detach).ID, "default")
			if ids := s.runIDs(); len(ids) != 1 || run.State != flow.Succeeded || len(run.Steps) != 2 || s.read("ran") != "drive\na\n" {
				t.Errorf("of the runs %q, one %s with %d steps, after %q", ids, run.State, len(run.Steps), s.read("ran"))
			}
			s.isTidy()
		})
	}
}
