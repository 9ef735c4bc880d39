"""Apply a saved model to new vectors or texts."""
