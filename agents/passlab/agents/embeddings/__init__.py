"""Behavioural embeddings of programs, after arXiv 2510.13158."""
