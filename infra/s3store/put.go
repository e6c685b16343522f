package s3store

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/infra/awsconfig"
)

// tokenName is the metadata by which a writer knows its own object, after a reply was lost.
const tokenName = "jobflow-token"

func storageClass(class infra.Class) types.StorageClass {
	if class == infra.OneZone {
		return types.StorageClassOnezoneIa
	}
	return types.StorageClassStandard
}

// withClass makes a request in a storage class, or in the standard one on a server that has no such class.
func (s *store) withClass(class infra.Class, request func(types.StorageClass) error) error {
	err := request(storageClass(class))
	if class != infra.Standard && s.imitation() && awsconfig.Code(err) == "InvalidStorageClass" {
		return request(storageClass(infra.Standard))
	}
	return err
}

func ifNoneMatch(w infra.Write) *string {
	if w.IfAbsent {
		return new("*")
	}
	return nil
}

func (s *store) Put(ctx context.Context, path string, body []byte, w infra.Write) (infra.Object, error) {
	// MinIO takes If-Match as leave to create a missing key.
	if w.IfVersion != "" && s.mayBeMinIO() {
		if err := s.checkVersion(ctx, path, w.IfVersion); err != nil {
			return infra.Object{}, conditionError(err, path, w)
		}
	}
	object := infra.Object{Path: path, Size: int64(len(body))}
	token, repeated := rand.Text(), false
	err := s.call(ctx, writeAction, path, func(t try) error {
		repeated = t.repeated
		return s.withClass(w.Class, func(class types.StorageClass) error {
			out, err := s.client.PutObject(ctx, &s3.PutObjectInput{
				Bucket: t.bucket, Key: t.key, Body: bytes.NewReader(body), StorageClass: class,
				IfNoneMatch: ifNoneMatch(w), IfMatch: etagOf(w.IfVersion), Metadata: map[string]string{tokenName: token},
			}, t.region)
			if err == nil {
				object.Version, object.Modified = versionOf(out.ETag), s.Now()
			}
			return err
		})
	})
	if repeated && isRefusal(err) {
		object, err = s.ownWrite(ctx, path, token, err)
	}
	if err != nil {
		return infra.Object{}, conditionError(err, path, w)
	}
	return object, nil
}

// isRefusal reports whether a request failed on what it found at its key.
func isRefusal(err error) bool {
	return errors.Is(err, infra.ErrChanged) || errors.Is(err, fs.ErrNotExist)
}

// ownWrite returns the object at path if it carries the token, and else the refusal.
func (s *store) ownWrite(ctx context.Context, path, token string, refusal error) (infra.Object, error) {
	object, err := s.Stat(ctx, path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && (token == "" || object.Token != token) {
		return infra.Object{}, refusal
	}
	return object, err
}

// conditionError gives a refused write the error that its condition promises.
func conditionError(err error, path string, w infra.Write) error {
	switch {
	case w.IfAbsent && errors.Is(err, infra.ErrChanged):
		return fmt.Errorf("%s: %w", path, fs.ErrExist)
	case w.IfVersion != "" && errors.Is(err, fs.ErrNotExist) && !errors.Is(err, errAborted):
		return fmt.Errorf("%s: %w", path, infra.ErrChanged)
	}
	return err
}

func (s *store) checkVersion(ctx context.Context, path, version string) error {
	object, err := s.Stat(ctx, path)
	if err == nil && object.Version != version {
		return fmt.Errorf("%s: %w", path, infra.ErrChanged)
	}
	return err
}
