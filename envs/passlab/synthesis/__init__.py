"""Finds short branch-free code for a C function or a sort, and proves it correct."""
