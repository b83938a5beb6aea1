"""Agents that search each program afresh."""
