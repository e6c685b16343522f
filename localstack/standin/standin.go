// Package standin gives tests and demonstrations an S3 and an SQS: the server that
// AWS_ENDPOINT_URL (or AWS_ENDPOINT_URL_S3 and _SQS) names, or else kumo in this process.
//
// All servers of one process share kumo's state, so give buckets and queues unique names.
package standin

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/sivchari/kumo"

	"github.com/jobflow/jobflow/localstack/faultproxy"
)

const region = "us-east-1"

// Server says where S3 and SQS requests go.
type Server struct {
	// URL is the endpoint of S3, and SQSURL that of SQS. They are usually the same.
	URL, SQSURL string

	key, secret string
}

// inProcess starts kumo, which lives as long as the process: its state does anyway, and
// closing it would wait for every long poll.
var inProcess = sync.OnceValue(func() string { return kumo.NewServer().URL })

// New returns the server that the environment names, with the credentials there or dummy
// ones. For a service that it does not name, kumo is started on loopback.
func New() *Server {
	s := &Server{
		URL:    cmp.Or(os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL")),
		SQSURL: cmp.Or(os.Getenv("AWS_ENDPOINT_URL_SQS"), os.Getenv("AWS_ENDPOINT_URL")),
		key:    "test", secret: "test",
	}
	if s.URL != "" {
		s.key, s.secret = cmp.Or(os.Getenv("AWS_ACCESS_KEY_ID"), s.key), cmp.Or(os.Getenv("AWS_SECRET_ACCESS_KEY"), s.secret)
	} else {
		s.URL = inProcess()
	}
	if s.SQSURL == "" {
		s.SQSURL = inProcess()
	}
	return s
}

// Start is New for a test.
func Start(tb testing.TB) *Server {
	tb.Helper()
	return New()
}

// Via returns the same server as reached through a proxy for both services.
func (s *Server) Via(proxyURL string) *Server {
	return &Server{URL: proxyURL, SQSURL: proxyURL, key: s.key, secret: s.secret}
}

// Proxy puts a fault proxy in front of the server for the length of a test, and returns
// the server as reached through it.
func (s *Server) Proxy(tb testing.TB, seed uint64, faults faultproxy.Faults) (*faultproxy.Proxy, *Server) {
	tb.Helper()
	proxy, err := faultproxy.New(s.URL, s.SQSURL, seed, faults)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(proxy.Close)
	return proxy, s.Via(proxy.URL)
}

// Env returns NAME=value settings that send all of a process's AWS requests to the server,
// and keep it from the user's profiles and the instance's metadata.
func (s *Server) Env() []string {
	return []string{
		"AWS_ENDPOINT_URL=" + s.URL, "AWS_ENDPOINT_URL_S3=" + s.URL, "AWS_ENDPOINT_URL_SQS=" + s.SQSURL,
		"AWS_ACCESS_KEY_ID=" + s.key, "AWS_SECRET_ACCESS_KEY=" + s.secret, "AWS_SESSION_TOKEN=", "AWS_REGION=" + region,
		"AWS_PROFILE=", "AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
		"AWS_IGNORE_CONFIGURED_ENDPOINT_URLS=false", "AWS_EC2_METADATA_DISABLED=true",
	}
}

// Config returns settings for the SDK's clients that do not depend on the environment.
func (s *Server) Config() aws.Config {
	return aws.Config{
		Region: region, Credentials: credentials.NewStaticCredentialsProvider(s.key, s.secret, ""), BaseEndpoint: new(s.URL),
		ServiceOptions: []func(string, any){func(_ string, options any) {
			if o, ok := options.(*sqs.Options); ok {
				o.BaseEndpoint = new(s.SQSURL)
			}
		}},
	}
}

// NewBucket creates a bucket with a fresh name, and returns the name.
func (s *Server) NewBucket(ctx context.Context) (string, error) {
	name := "jobflow-" + strings.ToLower(rand.Text()[:12])
	client := s3.NewFromConfig(s.Config(), func(o *s3.Options) { o.UsePathStyle = true })
	if _, err := client.CreateBucket(ctx, &s3.CreateBucketInput{Bucket: &name}); err != nil {
		return "", fmt.Errorf("create a bucket at %s: %w", s.URL, err)
	}
	return name, nil
}

// Bucket is NewBucket for a test.
func (s *Server) Bucket(tb testing.TB) string {
	tb.Helper()
	name, err := s.NewBucket(tb.Context())
	if err != nil {
		tb.Fatal(err)
	}
	return name
}
