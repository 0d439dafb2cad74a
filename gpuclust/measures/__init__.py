"""Distances, class signatures and scores of a clustering."""
