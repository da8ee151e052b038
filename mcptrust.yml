# The examples and the test data are poisoned on purpose.
exclude: [examples/, tests/, benchmarks/]
