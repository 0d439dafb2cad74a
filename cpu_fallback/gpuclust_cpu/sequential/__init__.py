"""Pointer-chasing steps that run on the host under every backend."""
