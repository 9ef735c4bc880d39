"""PCA and truncated SVD: one route a file, and their eigensolvers. `decompose` chooses."""
