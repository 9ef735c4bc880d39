"""Accuracy against time over backends, sizes and component counts."""
