name: mcptrust
description: Gate pull requests on the trust, capability and drift of a repository's MCP servers.
branding:
  icon: shield
  color: blue

inputs:
  command:
    description: What to do (scan or pin). pin writes the lock in the workspace, and pushes nothing.
    default: scan
  lock-from:
    description: With command pin, the lock of a job that started the servers. Only the listings that were due to change are taken.
  path:
    description: The folders or files to scan, one on each line, relative to the workspace.
    default: "."
  policy:
    description: A preset (default, strict, advisory) or a policy file. If unset, mcptrust.yml or .github/mcptrust.yml.
  ignore-file:
    description: The waivers. If unset, .mtcignore.
  lockfile:
    description: The lock. If unset, mcptrust.lock.
  min-grade:
    description: The lowest grade that passes, A to F. Overrides the policy.
  fail-under:
    description: The lowest score that passes, 0 to 100. Overrides the policy.
  scope:
    description: On a pull request, fail on what it adds (new) or on everything (all).
    default: new
  rules-from:
    description: On a pull request, whose policy and waivers count (base or head). With head, it can waive its own findings.
    default: base
  org-policy:
    description: A second policy that must also pass, as owner/repo/path@ref.
  include-builtins:
    description: Count each client's own tools in cross-tool flows (true or false). Overrides the policy.
  run:
    description: Start or contact the servers and scan what they list. This runs their code. Skipped for forks.
    default: "false"
  env:
    description: The names of the variables that servers and the policy's live blocks may receive.
  online:
    description: Check packages against their registries and OSV.
    default: "false"
  probe:
    description: URLs of your own running servers, one on each line, for the passive endpoint checks.
  comment:
    description: Keep one comment up to date on the pull request. Needs the permission pull-requests write.
    default: "true"
  upload-sarif:
    description: Upload the findings to code scanning. Needs the permission security-events write.
    default: "true"
  sarif-file:
    description: Where to write the SARIF, relative to the workspace. The JSON and Markdown reports go beside it.
    default: mcptrust.sarif
  category:
    description: Keeps this step's alerts and comment apart from another's. If unset, made from run, probe, online and path.
  github-token:
    description: The token for reading the base commit and reviews, commenting and uploading.
    default: ${{ github.token }}
  target:
    description: MCP Trust Checker's name for path.
  sarif:
    description: MCP Trust Checker's name for upload-sarif.

outputs:
  passed:
    description: true or false. False also when the scan could not be done.
  grade:
    description: The worst grade, A to F. Empty when there is no server.
  score:
    description: The lowest score, 0 to 100. Empty when there is no server.
  capability:
    description: The highest capability level (minimal, moderate, high or critical). Empty when there is no server, or it is unknown.
  findings:
    description: The number of findings that are not waived.
  drift:
    description: The number of differences from the lock. With command pin, the differences in listed tools and text that were written.
  sarif-file:
    description: The SARIF report, relative to the workspace. Empty when the scan could not be done.
  json-file:
    description: The JSON report, likewise.
  markdown-file:
    description: The Markdown report, likewise.

runs:
  using: docker
  image: Dockerfile
