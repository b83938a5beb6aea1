"""The user's own GCC as a toolchain: its actions are options on top of -Os, and its cost is bytes."""
