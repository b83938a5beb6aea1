"""Runs a sweep with Tune, and records it in MLflow."""
