"""Readers, checks, splits, synthetic data, and the sources that yield blocks of rows."""
