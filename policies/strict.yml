# Every server is pinned, locked, and has had its tools read.
extends: default
minGrade: A
requirePinned: true
requireLock: true
requireTools: true
