"""Behavioural embeddings of programs, after arXiv 2510.13158.

Their pipeline has three steps: probe_search.py, spectra_step.py and predictor.py.
"""
