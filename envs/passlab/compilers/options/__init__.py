"""What the toolchains share whose actions are choices on top of a size level, and whose cost is bytes."""
