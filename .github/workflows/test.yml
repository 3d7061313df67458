name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    container:
      # The guests' kernels come from Debian's apt sources.
      image: golang:1.26-bookworm
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # The exporter requires an earlier commit of the library.
      - name: Trust the checkout, which another user owns
        run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/cache@v4
        with:
          path: |
            /go/pkg/mod
            ~/.cache/go-build
          key: go-${{ hashFiles('**/go.sum') }}
      - run: make test
