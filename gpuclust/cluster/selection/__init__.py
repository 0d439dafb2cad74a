"""Judging a clustering: how many clusters, and how stable."""
