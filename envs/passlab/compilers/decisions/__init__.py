"""A toolchain whose actions are decisions about one file: inline this function or not, switch this option or not."""
