"""An inspection as sentences, figures, one page and a few terminal lines."""
