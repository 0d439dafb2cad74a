"""Graphs and trees over rows: spanning trees, components, merges as a linkage matrix, and cuts."""
