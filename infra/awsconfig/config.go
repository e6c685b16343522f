// Package awsconfig finds the AWS settings, and holds what the adapters of AWS services
// share: deadlines, retries and explanations of the usual failures.
package awsconfig

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"
	"unicode"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/smithy-go/logging"
)

const (
	// idleConnections is how many connections to one host are kept for reuse; a shuffle opens many.
	idleConnections = 256
	// emulatorRegion is what emulators and most compatible servers expect.
	emulatorRegion = "us-east-1"
)

// Load reads the SDK's usual settings, and fails with the fix if they lack a region or credentials.
func Load(ctx context.Context) (aws.Config, error) {
	custom, err := checkEndpoints()
	if err != nil {
		return aws.Config{}, err
	}
	cfg, err := config.LoadDefaultConfig(ctx, config.WithHTTPClient(newHTTPClient()), config.WithLogger(logging.Nop{}))
	if err != nil {
		return aws.Config{}, fmt.Errorf("cannot read the AWS settings: %w: check AWS_PROFILE and ~/.aws/config", oneLine{err})
	}
	custom = custom || cfg.BaseEndpoint != nil
	if cfg.Region == "" && custom {
		cfg.Region = emulatorRegion
	}
	if cfg.Region == "" {
		if cfg.Region, err = instanceRegion(ctx, cfg); err != nil {
			return aws.Config{}, errors.New("no AWS region is set: set AWS_REGION (such as us-east-1), or run `aws configure`")
		}
	}
	if _, err := cfg.Credentials.Retrieve(ctx); err != nil {
		return aws.Config{}, credentialsError(cfg, custom, err)
	}
	return cfg, nil
}

// checkEndpoints reports whether the environment names a server in place of AWS.
func checkEndpoints() (custom bool, err error) {
	for _, name := range []string{"AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL_SQS"} {
		value := os.Getenv(name)
		if value == "" {
			continue
		}
		if u, err := url.Parse(value); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
			return false, fmt.Errorf("%s is %q, which is not a URL: write it like http://localhost:4566", name, value)
		}
		custom = true
	}
	return custom, nil
}

func newHTTPClient() *awshttp.BuildableClient {
	return awshttp.NewBuildableClient().
		WithDialerOptions(func(d *net.Dialer) { d.Timeout = 4 * time.Second }).
		WithTransportOptions(func(t *http.Transport) {
			t.MaxIdleConns, t.MaxIdleConnsPerHost = 4*idleConnections, idleConnections
			t.ReadBufferSize, t.WriteBufferSize = 32<<10, 32<<10
		})
}

// instanceRegion returns the region of the EC2 instance that this runs on, if it does.
func instanceRegion(ctx context.Context, cfg aws.Config) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	out, err := imds.NewFromConfig(cfg).GetRegion(ctx, nil)
	if err != nil {
		return "", err
	}
	return out.Region, nil
}

func credentialsError(cfg aws.Config, custom bool, err error) error {
	switch {
	case errors.Is(err, context.Canceled):
		return context.Canceled
	case !aws.IsCredentialsProvider(cfg.Credentials, (*ec2rolecreds.Provider)(nil)):
		return fmt.Errorf("cannot get AWS credentials: %w: log in again (`aws sso login`), or check AWS_PROFILE", oneLine{err})
	case custom:
		return errors.New("no AWS credentials were found: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY (LocalStack takes any values)")
	}
	// The instance's role is the last resort, so its failure says only that nothing else was set.
	return errors.New("no AWS credentials were found: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY or AWS_PROFILE, or run `aws configure`")
}

// oneLine keeps an error's text, which may come from a server, on one line and free of control codes.
type oneLine struct{ error }

func (e oneLine) Error() string {
	return strings.Join(strings.FieldsFunc(e.error.Error(), func(r rune) bool { return r == ' ' || unicode.IsControl(r) }), " ")
}

func (e oneLine) Unwrap() error { return e.error }
