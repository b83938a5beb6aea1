"""Transformer encoders: trained with `transformers`, and run inside sandboxes on NumPy."""
