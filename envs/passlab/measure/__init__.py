"""Measures and checks an optimised program: its size, run time and behaviour, and the scores of results."""
