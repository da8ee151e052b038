# An inventory of the MCP servers in every repository of an organisation, under one policy.
#
# Put this in a private repository, with the policy beside it as `organisation.yml`. Replace OWNER/mcptrust and its ref.
# The secret INVENTORY_TOKEN, in the environment mcp-inventory, needs to read the repositories' contents and no more.
name: MCP inventory

on:
  schedule:
    - cron: "17 5 * * 1"
  workflow_dispatch:

permissions: {}

concurrency:
  group: mcp-inventory
  cancel-in-progress: true

env:
  ORGANISATION: ${{ github.repository_owner }}
  MCPTRUST: git+https://github.com/OWNER/mcptrust@FULL_COMMIT_ID

defaults:
  run:
    shell: bash

jobs:
  list:
    name: List the repositories
    runs-on: ubuntu-latest
    environment: mcp-inventory
    timeout-minutes: 10
    outputs:
      names: ${{ steps.list.outputs.names }}
      batches: ${{ steps.list.outputs.batches }}
    steps:
      # A matrix holds 256 jobs at most, so each job takes a batch.
      - id: list
        env:
          GH_TOKEN: ${{ secrets.INVENTORY_TOKEN }}
        run: |
          names=$(gh repo list "$ORGANISATION" --no-archived --limit 100000 --json name | jq -c '[.[].name] | sort')
          batches=$(jq -c '[range([(length / 20 | ceil), 200] | min)]' <<< "$names")
          if [ "$batches" = "[]" ]; then
            echo "::error::The token sees no repository."
            exit 1
          fi
          echo "names=$names" >> "$GITHUB_OUTPUT"
          echo "batches=$batches" >> "$GITHUB_OUTPUT"

  scan:
    name: Scan
    needs: list
    runs-on: ubuntu-latest
    environment: mcp-inventory
    timeout-minutes: 60
    permissions:
      contents: read # for the policy
    strategy:
      fail-fast: false
      matrix:
        batch: ${{ fromJSON(needs.list.outputs.batches) }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.13"
      - run: python -m pip install --quiet "$MCPTRUST"
      # Nothing of a scanned repository runs. One that cannot be cloned or scanned leaves no report, which `merge` shows.
      - id: scan
        env:
          GH_TOKEN: ${{ secrets.INVENTORY_TOKEN }}
          NAMES: ${{ needs.list.outputs.names }}
          BATCH: ${{ matrix.batch }}
          BATCHES: ${{ strategy.job-total }}
        run: |
          for name in $(jq -r --argjson i "$BATCH" --argjson n "$BATCHES" '.[range($i; length; $n)]' <<< "$NAMES"); do
            clone="$RUNNER_TEMP/clone"
            if gh repo clone "$ORGANISATION/$name" "$clone" -- --quiet --depth 1; then
              mcptrust scan "$clone" --policy advisory --org-policy organisation.yml \
                --format json --output "$RUNNER_TEMP/reports/$name.json" || true
            fi
            rm -rf "$clone"
          done
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: reports-${{ matrix.batch }}
          path: ${{ runner.temp }}/reports
          include-hidden-files: true # the repository called .github
          retention-days: 1

  merge:
    name: Merge the reports
    needs: [list, scan]
    if: ${{ !cancelled() && needs.list.result == 'success' }}
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.13"
      - run: python -m pip install --quiet "$MCPTRUST"
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: reports-*
          merge-multiple: true
          path: reports
      # Every expected report is named, since a glob would pass over those that are missing.
      - id: merge
        env:
          NAMES: ${{ needs.list.outputs.names }}
        run: |
          mkdir -p reports && cd reports
          mapfile -t reports < <(jq -r '.[] | "./\(.).json"' <<< "$NAMES")
          mcptrust merge "${reports[@]}" --format html --output ../inventory/inventory.html || true
          mcptrust merge "${reports[@]}" --format json --output ../inventory/inventory.json || true
          mcptrust merge "${reports[@]}"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: inventory
          path: inventory
