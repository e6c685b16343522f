# S3 and SQS on this machine: `make test-localstack` starts it and runs the suite against it.
# Images after 4.14.0 are reported to need an account: set LOCALSTACK_IMAGE and LOCALSTACK_AUTH_TOKEN.
name: jobflow
services:
  localstack:
    image: ${LOCALSTACK_IMAGE:-localstack/localstack:4.14.0}
    ports:
      - 127.0.0.1:4566:4566
    environment:
      SERVICES: s3,sqs
      DISABLE_EVENTS: "1"
      LOCALSTACK_AUTH_TOKEN: ${LOCALSTACK_AUTH_TOKEN:-}
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:4566/_localstack/health"]
      interval: 2s
      retries: 60
