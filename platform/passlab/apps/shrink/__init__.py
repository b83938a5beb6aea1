"""`passlab shrink`: smaller objects for a real build."""
