"""The protocols that every toolchain implements, and a folder for each toolchain."""
