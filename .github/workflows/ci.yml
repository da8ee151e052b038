name: CI

on:
  pull_request:
  merge_group:
  push:
    branches: [main]

permissions: {}

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    name: Lint and test
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.11"
      # The image tests need root.
      - run: sudo env "PATH=$PATH" CI=true bash .ci/run

  offline:
    name: Scan offline on ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        runner: [windows-latest, macos-latest]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 15
    permissions:
      contents: read
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.11"
      - run: python -m pip install --require-hashes -r requirements/runtime.txt
      - run: python -m pip install --no-deps --no-build-isolation .
      - name: Pass this repository, and fail the example for its poisoned tool and its drift
        run: |
          mcptrust scan . --base HEAD
          status=0
          mcptrust scan examples/repository --policy default --lockfile examples/repository/mcptrust.lock \
            --format json --output "$RUNNER_TEMP/example.json" || status=$?
          test "$status" = 1
          jq --exit-status '(.drift | length > 0) and any(.findings[]; .rule | startswith("MTC-INJ"))' \
            "$RUNNER_TEMP/example.json"

  action:
    name: Run the action on this repository
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: read
      pull-requests: write # the comment
      security-events: write # the Security tab
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - id: mcptrust
        uses: ./ # zizmor: ignore[self-repository] actionlint does not know the newer spelling
      - name: Read the report as a later step would
        env:
          REPORT: ${{ steps.mcptrust.outputs.json-file }}
        run: jq --exit-status .passed "$REPORT"
