"""Outlier detectors: a score for each row, and a threshold above which it is an outlier."""
