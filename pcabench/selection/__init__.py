"""Model selection for every study: folds, the search for C, paired tests and neighbour recall."""
