# Applies where a repository has no policy, and under any policy that names no other in `extends`.
minGrade: B
failOn: [drift, unapproved, incomplete]
