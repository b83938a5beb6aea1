"""What a sweep's YAML file may say, and reading it."""
