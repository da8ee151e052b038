# Reports everything and fails on nothing.
extends: default
minGrade: null
failOn: []
