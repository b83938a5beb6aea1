"""Reads the C function that defines what the synthesised code must compute."""
