"""LLVM 22 in process, through its C API: phase ordering with the new pass manager."""
