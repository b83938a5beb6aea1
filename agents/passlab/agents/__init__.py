"""Agents: each is one module with one typed config, found by name."""
