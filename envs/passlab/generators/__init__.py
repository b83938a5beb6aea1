"""Datasets that take a compiler to make: Csmith's random programs, and the training set."""
