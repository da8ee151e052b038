"""The detectors: pure functions from a target, or an agent context, to findings. One module a stage."""
