"""The scikit-learn face of the backends."""
