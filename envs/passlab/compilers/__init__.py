"""Toolchains, sandboxes, features, and running and checking programs."""
