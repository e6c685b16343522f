package s3store

import (
	"context"
	"iter"
	"net/url"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/jobflow/jobflow/infra"
)

// prefixOf returns the location of a folder's bucket with a slash, and the prefix of its keys.
func prefixOf(folder string) (base, prefix string) {
	bucket, key := infra.SplitRemote(folder)
	if key != "" {
		key += "/"
	}
	return "s3://" + bucket + "/", key
}

// decodeKey undoes the encoding that lets XML carry any key, if the server applied it.
func decodeKey(key *string, encoding types.EncodingType) string {
	if encoding == types.EncodingTypeUrl {
		if decoded, err := url.QueryUnescape(aws.ToString(key)); err == nil {
			return decoded
		}
	}
	return aws.ToString(key)
}

func (s *store) List(ctx context.Context, folder string, l infra.Listing) iter.Seq2[infra.Object, error] {
	return func(yield func(infra.Object, error) bool) {
		entries := s.entries(ctx, folder, l)
		if l.Shallow {
			entries = sorted(entries)
		}
		for object, err := range entries {
			if (err != nil || l.Admits(object)) && !yield(object, err) {
				return
			}
		}
	}
}

// sorted puts folders in the order of their paths, where S3 orders them by path and slash,
// and drops those that a server repeats from page to page.
func sorted(entries iter.Seq2[infra.Object, error]) iter.Seq2[infra.Object, error] {
	return func(yield func(infra.Object, error) bool) {
		all, err := infra.Gather(entries)
		if err != nil {
			yield(infra.Object{}, err)
			return
		}
		slices.SortFunc(all, infra.CompareObjects)
		for _, object := range slices.Compact(all) {
			if !yield(object, nil) {
				return
			}
		}
	}
}

// entries yields all that the pages of a listing hold.
func (s *store) entries(ctx context.Context, folder string, l infra.Listing) iter.Seq2[infra.Object, error] {
	return func(yield func(infra.Object, error) bool) {
		base, prefix := prefixOf(folder)
		in := &s3.ListObjectsV2Input{Prefix: &prefix, EncodingType: types.EncodingTypeUrl}
		if l.Shallow {
			in.Delimiter = new("/")
		}
		if strings.HasPrefix(l.After, base+prefix) {
			in.StartAfter = new(l.After[len(base):])
		}
		for {
			var page *s3.ListObjectsV2Output
			err := s.call(ctx, listAction, folder, func(t try) (err error) {
				in.Bucket = t.bucket
				page, err = s.client.ListObjectsV2(ctx, in, t.region)
				return err
			})
			if err != nil {
				yield(infra.Object{}, err)
				return
			}
			for _, object := range objectsOf(base, page) {
				if !yield(object, nil) {
					return
				}
			}
			if in.ContinuationToken = page.NextContinuationToken; aws.ToString(in.ContinuationToken) == "" {
				return
			}
		}
	}
}

func objectsOf(base string, page *s3.ListObjectsV2Output) []infra.Object {
	objects := make([]infra.Object, 0, len(page.Contents)+len(page.CommonPrefixes))
	for _, o := range page.Contents {
		objects = append(objects, infra.Object{
			Path: base + decodeKey(o.Key, page.EncodingType), Size: aws.ToInt64(o.Size),
			Version: versionOf(o.ETag), Modified: aws.ToTime(o.LastModified),
		})
	}
	for _, p := range page.CommonPrefixes {
		objects = append(objects, infra.Object{Path: base + strings.TrimSuffix(decodeKey(p.Prefix, page.EncodingType), "/"), Folder: true})
	}
	return objects
}
