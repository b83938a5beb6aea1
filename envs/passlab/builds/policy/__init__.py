"""Applies a trained policy in one compile. Like the rest of the launcher, it needs only the standard library."""

SHIPPED = __file__.removesuffix("__init__.py") + "shipped.safetensors"
"""The path of the weights that `passlab-cc --policy` applies."""
