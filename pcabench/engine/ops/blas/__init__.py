"""The parts of the host's ops: NumPy and BLAS, arranged to suit a CPU's caches."""
