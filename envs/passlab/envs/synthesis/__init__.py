"""Environments in which an agent writes LLVM IR, after Xue's "RL-Based LLVM IR Program Synthesis"."""
