package awsconfig

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

type passing struct{ error }

func (e passing) Unwrap() error { return e.error }

// Passing marks a failure as one that Call should try again.
func Passing(err error) error { return passing{err} }

// Code returns the service's name for a failure, or "".
func Code(err error) string {
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		return api.ErrorCode()
	}
	return ""
}

// Response returns the HTTP status and headers of a failure; the status is 0 if there was no reply.
func Response(err error) (status int, header http.Header) {
	if reply, ok := errors.AsType[*smithyhttp.ResponseError](err); ok && reply.Response != nil && reply.Response.Response != nil {
		return reply.Response.StatusCode, reply.Response.Header
	}
	return 0, nil
}

func isPassing(err error) bool {
	if _, ok := errors.AsType[passing](err); ok {
		return true
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return false
	}
	if _, ok := errors.AsType[*sendError](err); ok {
		return true
	}
	switch Code(err) {
	case "ConditionalRequestConflict", "OperationAborted", "InternalError", "IncompleteBody", "BadDigest",
		"QueueDeletedRecently", "AWS.SimpleQueueService.QueueDeletedRecently", "OverLimit":
		return true
	}
	status, _ := Response(err)
	return status == http.StatusTooManyRequests || retry.IsErrorRetryables(retry.DefaultRetryables).IsErrorRetryable(err) == aws.TrueTernary
}

// describe gives the cause of a failure without the SDK's layers around it.
func describe(err error) string {
	status, _ := Response(err)
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		err = fmt.Errorf("%s: %.300s", api.ErrorCode(), api.ErrorMessage())
	} else if sendErr, ok := errors.AsType[*sendError](err); ok {
		err = sendErr.err
		if urlErr, ok := errors.AsType[*url.Error](err); ok {
			err = urlErr.Err
		}
	} else if status != 0 {
		err = fmt.Errorf("the reply, of status %d, is not one that AWS gives: check AWS_ENDPOINT_URL", status)
	}
	return oneLine{err}.Error()
}

// deniedError is an fs.ErrPermission.
type deniedError struct{ error }

func (deniedError) Is(target error) bool { return target == fs.ErrPermission }

// Explain turns the failure of a request about subject into one line, with the fix where
// one is known. action is the IAM action that the request needs, such as s3:GetObject.
func Explain(err error, action, subject string) error {
	if _, fromSDK := errors.AsType[*smithy.OperationError](err); !fromSDK {
		return fmt.Errorf("%s: %w", subject, err)
	}
	cause := describe(err)
	if _, ok := errors.AsType[*v4.SigningError](err); ok {
		return fmt.Errorf("%s: cannot sign the request (%s): renew the AWS credentials", subject, cause)
	}
	status, _ := Response(err)
	switch Code(err) {
	case "InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidClientTokenId", "InvalidToken", "UnrecognizedClientException", "InvalidSecurity":
		return fmt.Errorf("%s: the AWS credentials were refused (%s): check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE", subject, cause)
	case "ExpiredToken", "ExpiredTokenException", "TokenRefreshRequired":
		return fmt.Errorf("%s: the AWS credentials have expired: log in again", subject)
	case "RequestTimeTooSkewed", "RequestExpired":
		return fmt.Errorf("%s: this machine's clock is too far from the server's: set it", subject)
	case "NotFound", "UnknownError":
		if status == http.StatusForbidden {
			break
		}
		return fmt.Errorf("%s: the server does not answer as AWS does (%s): check AWS_ENDPOINT_URL", subject, cause)
	case "InvalidObjectState":
		return fmt.Errorf("%s is archived in a Glacier storage class: restore it first", subject)
	}
	if status == http.StatusForbidden || Code(err) == "AccessDenied" || Code(err) == "AccessDeniedException" {
		return deniedError{fmt.Errorf("%s: permission denied (%s): allow %s on it for these credentials", subject, cause, action)}
	}
	return fmt.Errorf("%s: %s failed: %s", subject, action, cause)
}
