"""Methods that describe a cluster by one of its rows."""
