"""libLLVM 10, loaded into a sandbox process. Only sandboxes import this package."""
