# Applies where a repository has no policy, and under any policy that names no other in `extends`.
extends: null
minGrade: B
failOn: [drift, unapproved, incomplete]
