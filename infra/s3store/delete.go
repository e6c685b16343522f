package s3store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"unicode"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"golang.org/x/sync/errgroup"

	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/infra/awsconfig"
)

const (
	// deleteBatch is the most keys that one request deletes.
	deleteBatch = 1000
	deleteWidth = 16
)

func (s *store) Delete(ctx context.Context, objects ...infra.Object) error {
	var group errgroup.Group
	group.SetLimit(deleteWidth)
	batches := map[string][]types.ObjectIdentifier{}
	for _, object := range objects {
		bucket, key := infra.SplitRemote(object.Path)
		// The XML of a batch cannot carry control characters.
		if object.Version != "" || len(objects) == 1 || strings.ContainsFunc(key, unicode.IsControl) {
			group.Go(func() error { return s.deleteOne(ctx, object) })
		} else {
			batches[bucket] = append(batches[bucket], types.ObjectIdentifier{Key: &key})
		}
	}
	for bucket, keys := range batches {
		for batch := range slices.Chunk(keys, deleteBatch) {
			group.Go(func() error { return s.deleteMany(ctx, bucket, batch) })
		}
	}
	return group.Wait()
}

func (s *store) deleteOne(ctx context.Context, object infra.Object) error {
	err := s.call(ctx, deleteAction, object.Path, func(t try) error {
		if object.Version != "" && s.imitation() {
			if err := s.checkVersion(ctx, object.Path, object.Version); err != nil {
				return err
			}
		}
		_, err := s.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: t.bucket, Key: t.key, IfMatch: etagOf(object.Version)}, t.region)
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// deleteMany repeats the request for the keys that fail inside a successful reply.
func (s *store) deleteMany(ctx context.Context, bucket string, keys []types.ObjectIdentifier) error {
	var options []func(*s3.Options)
	if s.imitation() {
		// Some servers still demand the Content-MD5 that the SDK has stopped sending.
		options = append(options, s3.WithAPIOptions(smithyhttp.AddContentChecksumMiddleware))
	}
	return s.call(ctx, deleteAction, "s3://"+bucket, func(t try) error {
		in := &s3.DeleteObjectsInput{Bucket: t.bucket, Delete: &types.Delete{Objects: keys, Quiet: new(true)}}
		out, err := s.client.DeleteObjects(ctx, in, append(options, t.region)...)
		if err != nil {
			return err
		}
		keys = nil
		for _, failed := range out.Errors {
			cause := &smithy.GenericAPIError{Code: aws.ToString(failed.Code), Message: fmt.Sprintf("%q: %s", aws.ToString(failed.Key), aws.ToString(failed.Message))}
			switch cause.Code {
			case "NoSuchKey":
			case "InternalError", "SlowDown", "ServiceUnavailable", "OperationAborted":
				keys, err = append(keys, types.ObjectIdentifier{Key: failed.Key}), awsconfig.Passing(cause)
			default:
				return &smithy.OperationError{ServiceID: s3.ServiceID, OperationName: "DeleteObjects", Err: cause}
			}
		}
		return err
	})
}

func (s *store) DeleteFolder(ctx context.Context, folder string) error {
	var batch []infra.Object
	for object, err := range s.entries(ctx, folder, infra.Listing{}) {
		if err != nil {
			return err
		}
		if batch = append(batch, infra.Object{Path: object.Path}); len(batch) == deleteBatch*deleteWidth {
			if err := s.Delete(ctx, batch...); err != nil {
				return err
			}
			batch = batch[:0]
		}
	}
	return s.Delete(ctx, batch...)
}
