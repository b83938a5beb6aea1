"""Learns a policy for `toolchain: decisions` as O4 does: a cost model first, and then a policy through it."""
