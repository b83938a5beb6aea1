"""The second toolchain: a current clang, whose actions are choices on top of -Oz and whose cost is bytes."""
