name: mcptrust

on:
  pull_request:
    types: [opened, synchronize, reopened, edited] # edited: the base branch was changed
  pull_request_review: # an approval can make a pull request's own waivers count
    types: [submitted, dismissed]
  merge_group:
  push:
    branches: [main]

permissions: {}

concurrency:
  group: mcptrust-${{ github.event_name }}-${{ github.event.pull_request.number || github.ref }}

jobs:
  mcptrust:
    name: mcptrust
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: write # the comment
      security-events: write # the Security tab
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: OWNER/mcptrust@v1
