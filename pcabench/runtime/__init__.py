"""What the process has to compute with: arrays, threads and memory."""
