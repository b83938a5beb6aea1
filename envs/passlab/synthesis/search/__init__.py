"""Searches for a short function that passes the test cases, by bottom-up enumeration."""
