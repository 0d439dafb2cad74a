"""Counts, means and scatter by label from exact sums, and what follows from them."""
