"""The only code that scores. It works in float64, off the clock, with solvers of its own."""

TARGET = 1e-3
"""The variance shortfall and the objective gap at which times are compared."""
