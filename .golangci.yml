version: "2"

run:
  build-tags: [integration, siw, adapter, bare, topo, uapi, qemu, apidiff, prometheus]
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - gocritic
    - intrange
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - usetesting
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
    rules:
      # QPs is the plural of QP, not queries per second.
      - linters: [revive]
        text: "var-naming: .* should be .*QPS"

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
