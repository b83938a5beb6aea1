"""Compares a recorded sweep's trials, as a page, as tables and as figures."""
