"""Input checks, and sources: where the rows live."""
