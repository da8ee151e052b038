# Re-pins a pull request by Renovate or Dependabot, or one that a maintainer labels `mcp-repin`. It merges nothing: the
# gate judges the new commit, and its comment shows what changed in the tools.
#
# Replace OWNER/mcptrust and its ref. The secret MCP_PIN_TOKEN is a fine-grained token that can write this repository's
# contents and pull requests; a push with the job's own token would not run the checks again. Store it as an Actions
# secret and as a Dependabot secret.
name: MCP re-pin

on:
  pull_request:
    types: [opened, synchronize, reopened, labeled]

permissions: {}

concurrency:
  group: mcp-repin-${{ github.event.pull_request.number }}-${{ github.event.action }}-${{ github.event.label.name }}

defaults:
  run:
    shell: bash

jobs:
  list:
    name: Start and list the servers
    # A label covers the commit that was the head when it was added. A person's push to a bot's branch needs one too.
    if: >-
      github.event.pull_request.head.repo.id == github.event.repository.id &&
      (github.event.label.name == 'mcp-repin' ||
      (github.event.action != 'labeled' && github.event.sender.id == github.event.pull_request.user.id &&
      (github.event.pull_request.user.login == 'renovate[bot]' || github.event.pull_request.user.login == 'dependabot[bot]')))
    runs-on: ubuntu-latest
    timeout-minutes: 20
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: ${{ github.event.pull_request.head.sha }}
          persist-credentials: false
      - uses: OWNER/mcptrust@v1
        continue-on-error: true # the next job fails if a server that it needs was not listed
        with:
          command: pin
          run: true
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: listed
          path: mcptrust.lock
          if-no-files-found: error
          retention-days: 1

  push:
    name: Push the lock
    needs: list
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: read
    env:
      NUMBER: ${{ github.event.pull_request.number }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: ${{ github.event.pull_request.head.sha }}
          persist-credentials: false
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: listed
          path: ${{ runner.temp }}/listed
      - id: pin
        uses: OWNER/mcptrust@v1
        with:
          command: pin
          lock-from: ${{ runner.temp }}/listed/mcptrust.lock
      - name: Keep changed tool text from merging by itself
        if: steps.pin.outputs.drift != '0'
        env:
          GH_TOKEN: ${{ secrets.MCP_PIN_TOKEN }}
        run: |
          automatic=$(gh pr view "$NUMBER" --json autoMergeRequest --jq '.autoMergeRequest != null')
          if [ "$automatic" = true ]; then gh pr merge "$NUMBER" --disable-auto; fi
      - name: Push, unless the branch has moved
        env:
          GH_TOKEN: ${{ secrets.MCP_PIN_TOKEN }}
          BRANCH: ${{ github.event.pull_request.head.ref }}
          LISTED: ${{ github.event.pull_request.head.sha }}
        run: |
          git add mcptrust.lock
          if git diff --cached --quiet; then exit 0; fi
          git -c user.name='github-actions[bot]' -c user.email='41898282+github-actions[bot]@users.noreply.github.com' \
            commit -m 'Pin the changed MCP servers' -m '[dependabot skip]'
          git -c credential.helper='!gh auth git-credential' \
            push --force-with-lease="refs/heads/$BRANCH:$LISTED" origin "HEAD:refs/heads/$BRANCH"
      - name: Take the label off, so that it can be given to a later commit
        if: ${{ !cancelled() && github.event.action == 'labeled' }}
        env:
          GH_TOKEN: ${{ secrets.MCP_PIN_TOKEN }}
        run: gh pr edit "$NUMBER" --remove-label mcp-repin
