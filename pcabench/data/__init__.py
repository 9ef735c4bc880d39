"""The data set, its checks and splits, synthetic data, and the sources of row blocks."""
