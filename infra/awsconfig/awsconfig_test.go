package awsconfig_test

import (
	"errors"
	"io"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/infra/awsconfig"
)

func TestLoad(t *testing.T) {
	const keys, endpoint = "AWS_ACCESS_KEY_ID=test AWS_SECRET_ACCESS_KEY=test ", "AWS_ENDPOINT_URL=http://127.0.0.1:4566 "
	for _, c := range []struct{ env, region, refusal string }{
		{keys + endpoint, "us-east-1", ""},
		{keys + endpoint + "AWS_REGION=eu-west-1", "eu-west-1", ""},
		{keys, "", "set AWS_REGION"},
		{endpoint, "", "LocalStack takes any values"},
		{"AWS_REGION=eu-west-1", "", "set AWS_ACCESS_KEY_ID"},
		{endpoint + "AWS_PROFILE=misspelt", "", "misspelt"},
		{keys + "AWS_ENDPOINT_URL_S3=localhost:4566", "", "AWS_ENDPOINT_URL_S3 is"},
	} {
		t.Run(c.env, func(t *testing.T) {
			for _, setting := range os.Environ() {
				if name, _, _ := strings.Cut(setting, "="); strings.HasPrefix(name, "AWS_") {
					t.Setenv(name, "")
				}
			}
			for setting := range strings.FieldsSeq(c.env + " AWS_EC2_METADATA_DISABLED=true AWS_CONFIG_FILE=/dev/null AWS_SHARED_CREDENTIALS_FILE=/dev/null") {
				name, value, _ := strings.Cut(setting, "=")
				t.Setenv(name, value)
			}
			cfg, err := awsconfig.Load(t.Context())
			if cfg.Region != c.region || err != nil && (c.refusal == "" || !strings.Contains(err.Error(), c.refusal) || strings.Contains(err.Error(), "\n")) {
				t.Errorf("region %q, error %v", cfg.Region, err)
			}
		})
	}
}

// fetcher returns a call that reads one body through a Service, from a server that is only a function.
func fetcher(t *testing.T, server smithyhttp.ClientDoFunc) func() error {
	service := awsconfig.NewService("S3", aws.Config{HTTPClient: server})
	return func() error {
		return service.Call(t.Context(), func(bool) error {
			request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://127.0.0.1:4566/b/key", nil)
			if err != nil {
				return err
			}
			response, err := service.Do(request)
			if err != nil {
				return err
			}
			defer response.Body.Close()
			_, err = io.Copy(io.Discard, response.Body)
			return err
		})
	}
}

func TestDeadEndpointFailsWithinSeconds(t *testing.T) {
	for name, server := range map[string]smithyhttp.ClientDoFunc{
		"refused": func(*http.Request) (*http.Response, error) { return nil, syscall.ECONNREFUSED },
		"silent":  func(r *http.Request) (*http.Response, error) { return nil, infra.Sleep(r.Context(), time.Hour) },
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			err := fetcher(t, server)()
			if err == nil || !strings.Contains(err.Error(), "cannot reach S3 at http://127.0.0.1:4566") || time.Since(start) > 10*time.Second {
				t.Errorf("%s: %v after %s", name, err, time.Since(start))
			}
		})
	}
}

func TestOutageIsRiddenOutForAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var back time.Time
		fetch := fetcher(t, func(*http.Request) (*http.Response, error) {
			if time.Now().Before(back) {
				return nil, syscall.ECONNREFUSED
			}
			return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
		})
		for _, outage := range []time.Duration{0, time.Minute, 2 * time.Minute} {
			back = time.Now().Add(outage)
			if err := fetch(); (err == nil) != (outage <= time.Minute) {
				t.Errorf("an outage of %s: %v", outage, err)
			}
		}
	})
}

func TestSlowBodyIsKeptAndStalledBodyIsTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pauses := []time.Duration{time.Hour, 5 * time.Second}
		fetch := fetcher(t, func(r *http.Request) (*http.Response, error) {
			if len(pauses) == 0 {
				return nil, errors.New("the slow body was given up")
			}
			pause := pauses[0]
			pauses = pauses[1:]
			body, w := io.Pipe()
			go func() {
				var err error
				for i := 0; i < 100 && err == nil; i++ {
					_, _ = w.Write([]byte("x"))
					err = infra.Sleep(r.Context(), pause)
				}
				w.CloseWithError(err)
			}()
			return &http.Response{StatusCode: http.StatusOK, Body: body}, nil
		})
		if err := fetch(); err != nil || len(pauses) > 0 {
			t.Errorf("%v, with %d replies unused", err, len(pauses))
		}
	})
}
