"""The Program value, datasets, and loading programs from files."""
