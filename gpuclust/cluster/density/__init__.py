"""Clusters as regions in which rows lie densely, with the rows between them set apart as noise."""
