# From the top of the repository: docker build -f deploy/Dockerfile -t jobflow .
FROM --platform=$BUILDPLATFORM golang:1.26-trixie AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -tags urfave_cli_no_docs -trimpath -ldflags='-s -w' -o /jobflow ./cmd/jobflow

# Tasks need a shell and the usual text tools. Build on this image to add what yours run.
FROM debian:trixie-slim
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates gawk python3 tini tzdata \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --create-home --home-dir /var/lib/jobflow jobflow
COPY --from=build /jobflow /usr/local/bin/jobflow
USER 10001
WORKDIR /var/lib/jobflow
# tini reaps the processes that tasks leave behind.
ENTRYPOINT ["tini", "--", "jobflow"]
CMD ["worker"]
