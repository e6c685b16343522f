VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
PLATFORMS := linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
# The tag leaves out a Markdown renderer that is never used, but is initialised at every start.
BUILD := CGO_ENABLED=0 go build -tags urfave_cli_no_docs -trimpath -ldflags '-s -w -X main.release=$(VERSION)'

.PHONY: build test test-localstack demo-fleet bench soak fuzz ci dist clean

build:
	$(BUILD) -o bin/jobflow ./cmd/jobflow

test:
	go test ./...

# Against the server that AWS_ENDPOINT_URL names, or else LocalStack in Docker.
test-localstack:
	@if [ -z "$$AWS_ENDPOINT_URL" ]; then docker compose -f localstack/compose.yaml up --detach --wait; fi
	AWS_ENDPOINT_URL=$${AWS_ENDPOINT_URL:-http://127.0.0.1:4566} AWS_EC2_METADATA_DISABLED=true go test -count=1 ./localstack

demo-fleet:
	go run ./localstack/demo

bench:
	go run ./cmd/bench $(ARGS)

soak:
	bash .ci/soak

fuzz:
	bash .ci/fuzz

ci:
	bash .ci/run

dist:
	rm -rf dist
	set -e; for platform in $(PLATFORMS); do \
		name=jobflow_$(VERSION)_$${platform%/*}_$${platform#*/}; \
		GOOS=$${platform%/*} GOARCH=$${platform#*/} $(BUILD) -o dist/$$name/jobflow ./cmd/jobflow; \
		cp -R README.md CHANGELOG.md docs dist/$$name; \
		tar -C dist -czf dist/$$name.tar.gz $$name; \
		rm -r dist/$$name; \
	done
	cd dist && shasum -a 256 *.tar.gz > SHA256SUMS

clean:
	rm -rf bin dist examples/*/out
