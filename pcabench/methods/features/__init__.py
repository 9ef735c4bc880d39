"""Turn texts into rows of numbers: `text_features("tfidf").fit(training).transform(texts)`."""

from pcabench.methods.features.protocol import Encoder, Features, Texts
from pcabench.methods.features.registry import NAMES, restored, text_features

__all__ = ["NAMES", "Encoder", "Features", "Texts", "restored", "text_features"]
