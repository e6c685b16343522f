package s3store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"net/http"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/infra/awsconfig"
)

// checkKey treats a bucket itself as what it is, a folder and no object.
func checkKey(path string) error {
	if _, key := infra.SplitRemote(path); key == "" {
		return fmt.Errorf("%s: %w", path, fs.ErrNotExist)
	}
	return nil
}

func (s *store) Stat(ctx context.Context, path string) (object infra.Object, err error) {
	if err := checkKey(path); err != nil {
		return object, err
	}
	err = s.call(ctx, readAction, path, func(t try) error {
		out, err := s.client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: t.bucket, Key: t.key}, t.region)
		if err != nil {
			return s.clarify(ctx, t, err)
		}
		object = infra.Object{
			Path: path, Size: aws.ToInt64(out.ContentLength), Version: versionOf(out.ETag),
			Modified: aws.ToTime(out.LastModified), Token: out.Metadata[tokenName],
		}
		return nil
	})
	return object, err
}

// clarify asks again with GET when a HEAD has failed, as only the body of a reply tells a
// missing bucket from a missing key, or bad credentials from a missing permission.
func (s *store) clarify(ctx context.Context, t try, headErr error) error {
	status, _ := awsconfig.Response(headErr)
	if status == http.StatusNotFound && s.bucket(*t.bucket).exists {
		return fs.ErrNotExist
	}
	if status/100 != 4 {
		return headErr
	}
	out, err := s.client.GetObject(ctx, &s3.GetObjectInput{Bucket: t.bucket, Key: t.key}, t.region)
	if err != nil {
		return err
	}
	// The object has appeared meanwhile.
	_ = out.Body.Close()
	return awsconfig.Passing(headErr)
}

func (s *store) Open(ctx context.Context, path string, r infra.Range) (io.ReadCloser, infra.Object, error) {
	if err := checkKey(path); err != nil {
		return nil, infra.Object{}, err
	}
	var body io.ReadCloser
	var object infra.Object
	err := s.call(ctx, readAction, path, func(t try) (err error) {
		body, object, err = s.get(ctx, t, path, r)
		return err
	})
	if errors.Is(err, errPastEnd) {
		body = http.NoBody
		if object, err = s.Stat(ctx, path); err == nil && (r.Span(object.Size) > 0 || r.Version != "" && r.Version != object.Version) {
			err = fmt.Errorf("%s: %w", path, infra.ErrChanged)
		}
	}
	if err != nil {
		return nil, infra.Object{}, err
	}
	rest := infra.Range{Offset: r.Offset, Length: r.Span(object.Size), Version: object.Version}
	return &reader{ctx: ctx, store: s, path: path, rest: rest, body: body}, object, nil
}

func (s *store) get(ctx context.Context, t try, path string, r infra.Range) (io.ReadCloser, infra.Object, error) {
	in := &s3.GetObjectInput{Bucket: t.bucket, Key: t.key, IfMatch: etagOf(r.Version)}
	if r.Length > 0 && r.Length <= math.MaxInt64-r.Offset {
		in.Range = new(fmt.Sprintf("bytes=%d-%d", r.Offset, r.Offset+r.Length-1))
	} else if r.Offset > 0 {
		in.Range = new(fmt.Sprintf("bytes=%d-", r.Offset))
	}
	out, err := s.client.GetObject(ctx, in, t.region)
	if err != nil {
		return nil, infra.Object{}, err
	}
	object := infra.Object{Path: path, Version: versionOf(out.ETag), Modified: aws.ToTime(out.LastModified)}
	object.Size, err = sizeOf(out, r)
	if r.Version != "" && r.Version != object.Version {
		err = infra.ErrChanged
	}
	if err != nil {
		_ = out.Body.Close()
		return nil, infra.Object{}, err
	}
	return out.Body, object, nil
}

// sizeOf returns the size of the whole object.
func sizeOf(out *s3.GetObjectOutput, r infra.Range) (int64, error) {
	if _, total, ok := strings.Cut(aws.ToString(out.ContentRange), "/"); ok {
		return strconv.ParseInt(total, 10, 64)
	}
	if out.ContentLength == nil || r.Offset > 0 && *out.ContentLength > r.Offset {
		return 0, errors.New("the server's reply does not say which bytes it holds: check AWS_ENDPOINT_URL")
	}
	return *out.ContentLength, nil
}

// reader reads a range of one version of an object, and asks again for the rest if the body breaks.
type reader struct {
	ctx   context.Context
	store *store
	path  string
	rest  infra.Range
	body  io.ReadCloser
}

func (r *reader) Read(p []byte) (int, error) {
	if r.rest.Length == 0 {
		return 0, io.EOF
	}
	p = p[:min(int64(len(p)), r.rest.Length)]
	n, err := r.body.Read(p)
	// A failure that comes with bytes comes again at the next read.
	if n == 0 && err != nil {
		if n, err = r.resume(p); err != nil {
			return 0, err
		}
	}
	r.rest.Offset += int64(n)
	r.rest.Length -= int64(n)
	return n, nil
}

// resume succeeds only once bytes flow, so bodies that always break end as an outage does.
func (r *reader) resume(p []byte) (n int, err error) {
	err = r.store.call(r.ctx, readAction, r.path, func(t try) error {
		_ = r.body.Close()
		body, _, err := r.store.get(r.ctx, t, r.path, r.rest)
		if err != nil {
			return err
		}
		r.body = body
		if n, err = body.Read(p); n == 0 && err != nil {
			return awsconfig.Passing(err)
		}
		return nil
	})
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, errPastEnd) {
		err = fmt.Errorf("%s: %w", r.path, infra.ErrChanged)
	}
	return n, err
}

// drainLimit is the most that Close reads, as that is cheaper than a new connection.
const drainLimit = 64 << 10

func (r *reader) Close() error {
	if r.rest.Length <= drainLimit {
		_, _ = io.CopyN(io.Discard, r.body, drainLimit+1)
	}
	_ = r.body.Close()
	return nil
}
