"""How many components are needed."""
