"""Child processes that run jobs under a deadline, and pools of them on one machine."""
