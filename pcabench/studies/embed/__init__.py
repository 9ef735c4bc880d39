"""From texts to a file of features."""
