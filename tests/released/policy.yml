extends: default
minGrade: B
failUnder: 70
maxCapability: critical
denyRules: [MTC-NET-003]
denyServers: ["npm:left-pad"]
requireApproval: [new-server, launch-change, lock-change]
exclude: ["vendor/**", "*.bak.json"]
protectedPackages: ["npm:@acme/notes-server"]
invisibleCharThreshold: 4
suppress:
  - {rule: MTC-SUP-013, path: "docs/**", reason: Samples that nobody starts}
servers:
  ".mcp.json#notes": {requirePinned: true, live: {volatile: ["*.title"]}}
runtime: {denyTools: ["delete_*"], onInjection: block}
