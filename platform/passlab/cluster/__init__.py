"""The Ray actor pool, and starting and joining Ray."""
