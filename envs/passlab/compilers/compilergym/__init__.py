"""The real CompilerGym 0.2.5, in an interpreter of its own with no network."""
