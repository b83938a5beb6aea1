"""Sorting networks and median networks: fixed lists of comparators, with no branches."""
