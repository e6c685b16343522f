package s3store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"golang.org/x/sync/errgroup"

	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/infra/awsconfig"
)

const (
	maxPieces = 10000
	// copyPiece is the usual size of the pieces in which the server copies an object.
	copyPiece = 128 << 20
	copyWidth = 8
	// assemblyTime is how long the server may work in silence on a large object.
	assemblyTime = 5 * time.Minute
)

// patiently allows for the time that the server takes to copy or join that many bytes.
func patiently(ctx context.Context, size int64) context.Context {
	return awsconfig.Slow(ctx, min(assemblyTime, time.Duration(size>>22)*time.Second))
}

func (s *store) begin(ctx context.Context, path string, class infra.Class) (infra.Upload, error) {
	upload := infra.Upload{Path: path, Token: rand.Text(), Started: s.Now()}
	err := s.call(ctx, writeAction, path, func(t try) error {
		return s.withClass(class, func(class types.StorageClass) error {
			out, err := s.client.CreateMultipartUpload(ctx, &s3.CreateMultipartUploadInput{
				Bucket: t.bucket, Key: t.key, StorageClass: class, Metadata: map[string]string{tokenName: upload.Token},
			}, t.region)
			if err == nil {
				upload.ID = aws.ToString(out.UploadId)
			}
			return err
		})
	})
	return upload, err
}

// callUpload is call for a request that needs the upload to be pending.
func (s *store) callUpload(ctx context.Context, u infra.Upload, request func(try) error) error {
	return s.call(ctx, writeAction, u.Path, func(t try) error {
		err := request(t)
		if status, _ := awsconfig.Response(err); status == http.StatusInternalServerError && s.imitation() {
			// That is how moto answers for an upload that it does not have.
			_, listErr := s.client.ListParts(ctx, &s3.ListPartsInput{Bucket: t.bucket, Key: t.key, UploadId: &u.ID}, t.region)
			if awsconfig.Code(listErr) == "NoSuchUpload" {
				return listErr
			}
		}
		return err
	})
}

func (s *store) CompleteUpload(ctx context.Context, u infra.Upload, w infra.Write) (infra.Object, error) {
	pieces := make([]types.CompletedPart, len(u.Parts))
	for i, tag := range u.Parts {
		pieces[i] = types.CompletedPart{PartNumber: new(int32(i + 1)), ETag: etagOf(tag)}
	}
	object := infra.Object{Path: u.Path, Size: u.Size, Token: u.Token}
	var err error
	if w.IfVersion != "" && s.imitation() {
		err = s.checkVersion(ctx, u.Path, w.IfVersion)
	}
	if err == nil {
		err = s.callUpload(ctx, u, func(t try) error {
			out, err := s.client.CompleteMultipartUpload(patiently(ctx, u.Size), &s3.CompleteMultipartUploadInput{
				Bucket: t.bucket, Key: t.key, UploadId: &u.ID, MultipartUpload: &types.CompletedMultipartUpload{Parts: pieces},
				IfNoneMatch: ifNoneMatch(w), IfMatch: etagOf(w.IfVersion),
			}, t.region)
			if err == nil {
				object.Version, object.Modified = versionOf(out.ETag), s.Now()
			}
			return err
		})
	}
	if isRefusal(err) {
		object, err = s.ownWrite(ctx, u.Path, u.Token, err)
	}
	if err != nil {
		return infra.Object{}, conditionError(err, u.Path, w)
	}
	return object, nil
}

func (s *store) AbortUpload(ctx context.Context, u infra.Upload) error {
	err := s.call(ctx, abortAction, u.Path, func(t try) error {
		_, err := s.client.AbortMultipartUpload(ctx, &s3.AbortMultipartUploadInput{Bucket: t.bucket, Key: t.key, UploadId: &u.ID}, t.region)
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// discard aborts an upload, even after a cancellation. If that fails, gc finds the upload.
func (s *store) discard(ctx context.Context, u infra.Upload) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), discardTime)
	defer cancel()
	_ = s.AbortUpload(ctx, u)
}

func (s *store) CopyUpload(ctx context.Context, path string, from infra.Object) (infra.Upload, error) {
	var err error
	if from.Version == "" {
		from, err = s.Stat(ctx, from.Path)
	} else if s.imitation() {
		err = s.checkVersion(ctx, from.Path, from.Version)
	}
	if err != nil {
		return infra.Upload{}, err
	}
	upload, err := s.begin(ctx, path, infra.Standard)
	if err != nil {
		return infra.Upload{}, err
	}
	size := max(copyPiece, from.Size/maxPieces+1)
	upload.Size, upload.Parts = from.Size, make([]string, max(1, (from.Size+size-1)/size))
	group, copying := errgroup.WithContext(ctx)
	group.SetLimit(copyWidth)
	for i := range upload.Parts {
		group.Go(func() (err error) {
			upload.Parts[i], err = s.copyPiece(copying, upload, from, i, size)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		s.discard(ctx, upload)
		return infra.Upload{}, fmt.Errorf("copy %s: %w", from.Path, err)
	}
	return upload, nil
}

func (s *store) copyPiece(ctx context.Context, u infra.Upload, from infra.Object, index int, size int64) (tag string, err error) {
	bucket, key := infra.SplitRemote(from.Path)
	in := &s3.UploadPartCopyInput{
		UploadId: &u.ID, PartNumber: new(int32(index + 1)), CopySourceIfMatch: etagOf(from.Version),
		CopySource: new(bucket + "/" + strings.NewReplacer("+", "%20", "%2F", "/").Replace(url.QueryEscape(key))),
	}
	if start := int64(index) * size; from.Size > size {
		in.CopySourceRange = new(fmt.Sprintf("bytes=%d-%d", start, min(start+size, from.Size)-1))
	}
	err = s.callUpload(ctx, u, func(t try) error {
		in.Bucket, in.Key = t.bucket, t.key
		out, err := s.client.UploadPartCopy(patiently(ctx, min(size, from.Size)), in, t.region)
		if err != nil {
			return err
		}
		if out.CopyPartResult == nil {
			return awsconfig.Passing(errors.New("the reply to a copy was empty"))
		}
		tag = versionOf(out.CopyPartResult.ETag)
		return nil
	})
	return tag, err
}
