"""`passlab optimize`: the best passes for a program, and the checked module that they give."""
