// Package localstack is the end-to-end suite. It drives the jobflow binary against the S3
// and SQS that AWS_ENDPOINT_URL (or AWS_ENDPOINT_URL_S3 and _SQS) names, or else against
// kumo in the test's own process.
package localstack
