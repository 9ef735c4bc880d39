"""The alternatives as sentences, figures, a page and a terminal table."""
