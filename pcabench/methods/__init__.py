"""The features, reducers and classifiers beside ours. Heavy libraries load on first use."""
