# Lists the servers every night, and keeps one pull request open while their tools differ from the lock. It merges
# nothing: the gate judges that pull request, and its comment shows what changed in the tools.
#
# Replace OWNER/mcptrust and its ref. The secret MCP_PIN_TOKEN is a fine-grained token that can write this repository's
# contents and pull requests; a pull request made with the job's own token would not run the checks.
name: MCP drift

on:
  schedule:
    - cron: "17 4 * * *"
  workflow_dispatch:

permissions: {}

concurrency:
  group: mcp-drift

defaults:
  run:
    shell: bash

jobs:
  list:
    name: Start and list the servers
    runs-on: ubuntu-latest
    timeout-minutes: 20
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: OWNER/mcptrust@v1
        with:
          command: pin
          run: true
      # A server that cannot be listed fails the run, but does not hold back the others.
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: listed
          path: mcptrust.lock
          if-no-files-found: error
          retention-days: 1

  propose:
    name: Keep the pull request up to date
    needs: list
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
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
      - name: Open, update or close it
        if: ${{ !cancelled() && steps.pin.outputs.drift != '' }}
        env:
          GH_TOKEN: ${{ secrets.MCP_PIN_TOKEN }}
          BRANCH: mcptrust/drift
          ALL_LISTED: ${{ needs.list.result == 'success' && steps.pin.outputs.passed == 'true' }}
        run: |
          remote() { git -c credential.helper='!gh auth git-credential' "$@"; }
          # A fork can have a branch of the same name.
          number=$(gh pr list --head "$BRANCH" --json number,isCrossRepository \
            --jq 'map(select(.isCrossRepository | not))[0].number // empty')
          git add mcptrust.lock
          if git diff --cached --quiet; then
            if [ -n "$number" ] && [ "$ALL_LISTED" = true ]; then
              gh pr close "$number" --comment 'The servers match the lock again.'
            fi
            exit 0
          fi
          if [ -n "$number" ]; then
            remote fetch --depth=1 origin "refs/heads/$BRANCH"
            if git diff --cached --quiet FETCH_HEAD -- mcptrust.lock; then exit 0; fi
            # Whoever turned auto-merge on has not read this text.
            automatic=$(gh pr view "$number" --json autoMergeRequest --jq '.autoMergeRequest != null')
            if [ "$automatic" = true ]; then gh pr merge "$number" --disable-auto; fi
          fi
          git -c user.name='github-actions[bot]' -c user.email='41898282+github-actions[bot]@users.noreply.github.com' \
            commit -m 'Pin what the MCP servers list now'
          remote push --force origin "HEAD:refs/heads/$BRANCH"
          if [ -z "$number" ]; then
            gh pr create --base "$GITHUB_REF_NAME" --head "$BRANCH" --title 'MCP servers have changed their tools' \
              --body "Read the changes in mcptrust's comment before you merge."
          fi
