"""Macros, which are mined sequences of passes that a policy takes as single actions, and how policies learn them."""
