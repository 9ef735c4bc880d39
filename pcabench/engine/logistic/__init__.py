"""L2-penalised logistic regression by preconditioned L-BFGS."""
