package s3store

import (
	"context"
	"iter"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"golang.org/x/sync/errgroup"

	"github.com/jobflow/jobflow/infra"
)

// listWidth is how many keys' uploads are listed at once.
const listWidth = 32

func (s *store) Uploads(ctx context.Context, folder string) iter.Seq2[infra.Upload, error] {
	return func(yield func(infra.Upload, error) bool) {
		_, prefix := prefixOf(folder)
		uploads, err := s.listUploads(ctx, folder, prefix)
		if err == nil && s.mayBeMinIO() {
			uploads, err = s.listMinIOUploads(ctx, folder)
		}
		if err != nil {
			yield(infra.Upload{}, err)
			return
		}
		for _, upload := range uploads {
			if !yield(upload, nil) {
				return
			}
		}
	}
}

// listMinIOUploads works around MinIO, which takes a prefix for a whole key, and without
// one lists the uploads of all its buckets. So that list only says which keys to ask about.
func (s *store) listMinIOUploads(ctx context.Context, folder string) ([]infra.Upload, error) {
	everywhere, err := s.listUploads(ctx, folder, "")
	if err != nil {
		return nil, err
	}
	_, prefix := prefixOf(folder)
	var keys []string
	for _, upload := range everywhere {
		if _, key := infra.SplitRemote(upload.Path); strings.HasPrefix(key, prefix) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	keys = slices.Compact(keys)
	byKey := make([][]infra.Upload, len(keys))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(listWidth)
	for i, key := range keys {
		group.Go(func() (err error) {
			byKey[i], err = s.listUploads(ctx, folder, key)
			return err
		})
	}
	err = group.Wait()
	return slices.Concat(byKey...), err
}

// listUploads returns the uploads with that prefix in the folder's bucket.
func (s *store) listUploads(ctx context.Context, folder, prefix string) ([]infra.Upload, error) {
	base, _ := prefixOf(folder)
	in := &s3.ListMultipartUploadsInput{Prefix: &prefix, EncodingType: types.EncodingTypeUrl}
	if s.imitation() {
		// Some servers stop at the page's size without saying that there is more.
		in.MaxUploads = new(int32(1 << 20))
	}
	var uploads []infra.Upload
	for {
		var page *s3.ListMultipartUploadsOutput
		err := s.call(ctx, listUploadsAction, folder, func(t try) (err error) {
			in.Bucket = t.bucket
			page, err = s.client.ListMultipartUploads(ctx, in, t.region)
			return err
		})
		if err != nil {
			return nil, err
		}
		for _, u := range page.Uploads {
			uploads = append(uploads, infra.Upload{Path: base + decodeKey(u.Key, page.EncodingType), ID: aws.ToString(u.UploadId), Started: aws.ToTime(u.Initiated)})
		}
		if !aws.ToBool(page.IsTruncated) {
			return uploads, nil
		}
		in.KeyMarker, in.UploadIdMarker = new(decodeKey(page.NextKeyMarker, page.EncodingType)), page.NextUploadIdMarker
	}
}
