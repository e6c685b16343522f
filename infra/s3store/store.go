// Package s3store keeps objects on Amazon S3, or on a server that speaks its protocol.
package s3store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/logging"

	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/infra/awsconfig"
)

// New returns the store of s3:// locations. It makes no request.
func New(cfg aws.Config) infra.Store {
	s := &store{service: awsconfig.NewService("S3", cfg), region: cfg.Region, buckets: map[string]bucket{}}
	s.client = s3.NewFromConfig(cfg, func(o *s3.Options) {
		o.HTTPClient, o.Retryer, o.RetryMaxAttempts, o.Logger = s.service, aws.NopRetryer{}, 0, logging.Nop{}
		// Waiting for 100 Continue would cost each large request a round trip.
		o.ContinueHeaderThresholdBytes = -1
		if s.custom = o.BaseEndpoint != nil; s.custom {
			o.UsePathStyle = true
			o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
			o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
		}
	})
	return s
}

type store struct {
	client  *s3.Client
	service *awsconfig.Service
	region  string
	// custom is set if the settings name the server.
	custom bool

	mu      sync.Mutex
	buckets map[string]bucket
}

// bucket is what has been learnt about one.
type bucket struct {
	exists bool
	// region is set if it is not the configured one.
	region string
}

func (s *store) Now() time.Time { return s.service.Now() }

// imitation reports whether the server may be other than Amazon's. Such servers ignore
// some conditions without a word, so those are checked first by a request of their own.
func (s *store) imitation() bool {
	server, _ := s.service.Server()
	return s.custom && server != "AmazonS3"
}

// mayBeMinIO is true also of a custom server that has not answered yet.
func (s *store) mayBeMinIO() bool {
	server, reached := s.service.Server()
	return s.custom && (!reached || strings.HasPrefix(server, "MinIO"))
}

func (s *store) bucket(name string) bucket {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.buckets[name]
}

func (s *store) learn(name string, change func(*bucket)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	known := s.buckets[name]
	change(&known)
	s.buckets[name] = known
}

// try is what one try at a request needs.
type try struct {
	bucket, key *string
	// region sends the request to the bucket's region.
	region func(*s3.Options)
	// repeated is set if an earlier try may have taken effect.
	repeated bool
}

// call makes a request about a location, with retries, and translates its failure.
// action is the IAM action that it needs.
func (s *store) call(ctx context.Context, action, location string, request func(try) error) error {
	if !infra.IsRemote(location) {
		return fmt.Errorf("%s is not an s3:// location", location)
	}
	name, key := infra.SplitRemote(location)
	err := s.service.Call(ctx, func(repeated bool) error {
		region := cmp.Or(s.bucket(name).region, s.region)
		err := request(try{&name, &key, func(o *s3.Options) { o.Region = region }, repeated})
		if home := homeRegion(err); home != "" && home != region {
			s.learn(name, func(b *bucket) { b.region = home })
			return awsconfig.Passing(err)
		}
		return err
	})
	if err == nil || awsconfig.Code(err) == "NoSuchKey" {
		s.learn(name, func(b *bucket) { b.exists = true })
	}
	return translate(err, action, location)
}

// homeRegion returns the region to which a failure sends the request.
func homeRegion(err error) string {
	switch status, header := awsconfig.Response(err); status {
	case http.StatusMovedPermanently, http.StatusTemporaryRedirect, http.StatusBadRequest:
		return header.Get("X-Amz-Bucket-Region")
	}
	return ""
}

var (
	errPastEnd = errors.New("the range starts at or past the end of the object")
	errAborted = fmt.Errorf("its upload was aborted: %w", fs.ErrNotExist)
)

func translate(err error, action, location string) error {
	status, _ := awsconfig.Response(err)
	switch code := awsconfig.Code(err); {
	case err == nil:
		return nil
	case code == "NoSuchBucket":
		name, _ := infra.SplitRemote(location)
		return fmt.Errorf("bucket %s does not exist: check its name, or create it (`aws s3 mb s3://%s`)", name, name)
	case code == "NoSuchUpload":
		return fmt.Errorf("%s: %w", location, errAborted)
	case code == "NoSuchKey":
		return fmt.Errorf("%s: %w", location, fs.ErrNotExist)
	case status == http.StatusPreconditionFailed:
		return fmt.Errorf("%s: %w", location, infra.ErrChanged)
	case status == http.StatusRequestedRangeNotSatisfiable:
		return errPastEnd
	}
	return awsconfig.Explain(err, action, location)
}

// The IAM actions that requests need.
const (
	readAction        = "s3:GetObject"
	writeAction       = "s3:PutObject"
	deleteAction      = "s3:DeleteObject"
	listAction        = "s3:ListBucket"
	abortAction       = "s3:AbortMultipartUpload"
	listUploadsAction = "s3:ListBucketMultipartUploads"
)

func versionOf(etag *string) string { return strings.Trim(aws.ToString(etag), `"`) }

// etagOf returns nil for no version.
func etagOf(version string) *string {
	if version == "" {
		return nil
	}
	return new(`"` + version + `"`)
}
