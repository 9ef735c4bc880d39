"""Other features, reducers and classifiers against PCA with logistic regression."""
