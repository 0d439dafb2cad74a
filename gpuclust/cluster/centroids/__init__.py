"""Methods that describe a cluster by its mean."""
