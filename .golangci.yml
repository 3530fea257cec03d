version: "2"
run:
  timeout: 10m
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocognit
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    gocognit:
      min-complexity: 30
    misspell:
      ignore-rules: [mosquitto]
    nolintlint:
      require-explanation: true
      require-specific: true
    errcheck:
      exclude-functions:
        # Messages to a terminal have nowhere to report their own failure.
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    # Imports point down the list in docs/architecture.md, and never up.
    depguard:
      rules:
        experiments:
          files: ["${base-path}/experiments/**"]
          deny:
            - pkg: github.com/weir-stream/weir/cmd
        node:
          files: ["${base-path}/node/**"]
          deny:
            - pkg: github.com/weir-stream/weir/cmd
            - pkg: github.com/weir-stream/weir/experiments
        federation:
          files: ["${base-path}/federation/**"]
          deny:
            - pkg: github.com/weir-stream/weir/cmd
            - pkg: github.com/weir-stream/weir/experiments
            - pkg: github.com/weir-stream/weir/node
        scaling:
          files: ["${base-path}/scaling/**"]
          deny:
            - pkg: github.com/weir-stream/weir/cmd
            - pkg: github.com/weir-stream/weir/experiments
            - pkg: github.com/weir-stream/weir/node
            - pkg: github.com/weir-stream/weir/federation
        query:
          files: ["${base-path}/query/**"]
          deny:
            - pkg: github.com/weir-stream/weir/cmd
            - pkg: github.com/weir-stream/weir/experiments
            - pkg: github.com/weir-stream/weir/node
            - pkg: github.com/weir-stream/weir/federation
            - pkg: github.com/weir-stream/weir/scaling
        shedding:
          files: ["${base-path}/shedding/**", "${base-path}/internal/shed/**"]
          deny:
            - pkg: github.com/weir-stream/weir/cmd
            - pkg: github.com/weir-stream/weir/experiments
            - pkg: github.com/weir-stream/weir/node
            - pkg: github.com/weir-stream/weir/federation
            - pkg: github.com/weir-stream/weir/scaling
            - pkg: github.com/weir-stream/weir/query
        storage:
          files: ["${base-path}/storage/**"]
          deny:
            - pkg: github.com/weir-stream/weir/cmd
            - pkg: github.com/weir-stream/weir/experiments
            - pkg: github.com/weir-stream/weir/node
            - pkg: github.com/weir-stream/weir/federation
            - pkg: github.com/weir-stream/weir/scaling
            - pkg: github.com/weir-stream/weir/query
            - pkg: github.com/weir-stream/weir/shedding
        sic:
          files: ["${base-path}/sic/**"]
          deny:
            - pkg: github.com/weir-stream/weir/cmd
            - pkg: github.com/weir-stream/weir/experiments
            - pkg: github.com/weir-stream/weir/node
            - pkg: github.com/weir-stream/weir/federation
            - pkg: github.com/weir-stream/weir/scaling
            - pkg: github.com/weir-stream/weir/query
            - pkg: github.com/weir-stream/weir/shedding
            - pkg: github.com/weir-stream/weir/storage
        internal:
          # catalogtest is only for tests, of storage and of what stands on it. shed stands on shedding.
          files: ["${base-path}/internal/**", "!${base-path}/internal/catalogtest/**", "!${base-path}/internal/shed/**"]
          deny:
            - pkg: github.com/weir-stream/weir/cmd
            - pkg: github.com/weir-stream/weir/experiments
            - pkg: github.com/weir-stream/weir/node
            - pkg: github.com/weir-stream/weir/federation
            - pkg: github.com/weir-stream/weir/scaling
            - pkg: github.com/weir-stream/weir/query
            - pkg: github.com/weir-stream/weir/shedding
            - pkg: github.com/weir-stream/weir/storage
            - pkg: github.com/weir-stream/weir/sic
formatters:
  enable:
    - gofmt
    - goimports
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
