"""The ways to a decomposition, one a file. `decompose` chooses among them."""
