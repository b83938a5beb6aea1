"""`passlab shrink`: smaller objects and a smaller image for a real build."""
