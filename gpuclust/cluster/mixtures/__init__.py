"""Model-based clustering: Gaussian mixtures, fuzzy c-means and self-organising maps."""
