package faultproxy

import (
	"cmp"
	"encoding/json"
	"net/http"
	"path"
	"strings"
)

const sendBatch = "SendMessageBatch"

// Request describes one request to S3 or SQS.
type Request struct {
	// Operation is AWS's name for it, such as PutObject or ReceiveMessage.
	Operation string
	// Key is a queue's name, or s3://bucket/key. For a listing the key is the prefix.
	Key string
	// Messages holds the bodies that an SQS request sends.
	Messages []string
	// Fate is set in the log.
	Fate Fate
}

// Matches reports whether the request is of that operation, with that text in its key. "" matches any.
func (r Request) Matches(operation, inKey string) bool {
	return (operation == "" || operation == r.Operation) && strings.Contains(r.Key, inKey)
}

// sqsRequest holds what the proxy reads of an SQS request's body.
type sqsRequest struct {
	QueueURL        string  `json:"QueueUrl,omitempty"`
	QueueName       string  `json:",omitempty"`
	QueueNamePrefix string  `json:",omitempty"`
	Entries         []entry `json:",omitempty"`
}

type entry struct {
	ID          string `json:"Id"`
	MessageBody string
}

func isSQS(r *http.Request) bool {
	return strings.HasPrefix(r.Header.Get("X-Amz-Target"), "AmazonSQS.")
}

func describe(r *http.Request, body []byte) Request {
	var request Request
	if !isSQS(r) {
		bucket, key, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
		request.Operation = s3Operation(r, key != "")
		request.Key = "s3://" + bucket + "/" + cmp.Or(key, r.URL.Query().Get("prefix"))
		return request
	}
	var in sqsRequest
	_ = json.Unmarshal(body, &in) // The server refuses a malformed request.
	_, request.Operation, _ = strings.Cut(r.Header.Get("X-Amz-Target"), ".")
	request.Key = cmp.Or(in.QueueName, in.QueueNamePrefix, path.Base(in.QueueURL))
	if request.Operation == sendBatch {
		for _, e := range in.Entries {
			request.Messages = append(request.Messages, e.MessageBody)
		}
	}
	return request
}

func s3Operation(r *http.Request, hasKey bool) string {
	shape := r.Method
	if !hasKey {
		shape += " bucket"
	}
	query := r.URL.Query()
	for _, name := range []string{"uploads", "uploadId", "delete"} {
		if query.Has(name) {
			shape += " " + name
		}
	}
	if r.Header.Get("X-Amz-Copy-Source") != "" {
		shape += " copy"
	}
	return cmp.Or(map[string]string{
		"GET": "GetObject", "HEAD": "HeadObject", "PUT": "PutObject", "PUT copy": "CopyObject", "DELETE": "DeleteObject",
		"POST uploads": "CreateMultipartUpload", "PUT uploadId": "UploadPart", "PUT uploadId copy": "UploadPartCopy",
		"POST uploadId": "CompleteMultipartUpload", "DELETE uploadId": "AbortMultipartUpload", "GET uploadId": "ListParts",
		"GET bucket": "ListObjectsV2", "GET bucket uploads": "ListMultipartUploads", "POST bucket delete": "DeleteObjects",
		"PUT bucket": "CreateBucket", "HEAD bucket": "HeadBucket", "DELETE bucket": "DeleteBucket",
	}[shape], shape)
}
