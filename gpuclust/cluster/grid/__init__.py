"""Clusters as connected, crowded cells of a grid."""
