version: "2"

run:
  build-tags: [browser, moto, spark, soak]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, intrange, misspell, nolintlint, revive, unconvert, unparam, usestdlibvars]
  exclusions:
    presets: [std-error-handling]
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      rules:
        cli:
          files: ["$all", "!**/cmd/**"]
          deny:
            - {pkg: github.com/urfave/cli, desc: only cmd knows the command-line library}
        sdk:
          files: ["$all", "!**/infra/*/**", "!**/localstack/**"]
          deny:
            - {pkg: github.com/aws, desc: only adapters and localstack know the AWS SDK}
        adapters:
          files: ["$all", "!$test", "!**/flow/client/**", "!**/infra/*/**", "!**/localstack/**"]
          deny:
            - {pkg: github.com/jobflow/jobflow/infra/, desc: only flow/client and tests import adapters}
        interfaces:
          files: ["**/infra/*.go", "!$test"]
          deny:
            - {pkg: github.com/jobflow/jobflow, desc: the interfaces depend on nothing of ours}
        pure:
          files:
            - "**/flow/*.go"
            - "**/flow/{expr,history,machine,revision,schedule,scheduler}/*.go"
            - "!$test"
          deny:
            - {pkg: os, desc: &pure "the model, the state machine and the scheduler do no I/O"}
            - {pkg: net, desc: *pure}
            - {pkg: syscall, desc: *pure}
            - {pkg: log, desc: *pure}
            - {pkg: github.com/jobflow/jobflow/flow/journal, desc: *pure}
            - {pkg: github.com/jobflow/jobflow/steps/, desc: *pure}

formatters:
  enable: [gofmt]
