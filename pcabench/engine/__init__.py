"""Our numerics, written once over the array API and over sources of row blocks."""
