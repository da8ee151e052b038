"""The detectors: pure functions from a surface, or an agent context, to findings. One module a stage."""
