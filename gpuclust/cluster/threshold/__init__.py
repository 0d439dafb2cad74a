"""Methods that open a cluster wherever a row is far from all centres."""
