"""Configs, sweeps, evaluation and reports."""
