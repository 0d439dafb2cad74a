"""The CPU's tuned primitives."""
