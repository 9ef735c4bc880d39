"""A sweep as sentences, figures, a page and a terminal table."""
