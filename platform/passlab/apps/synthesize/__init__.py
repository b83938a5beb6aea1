"""`passlab synthesize`: short branch-free code, proved correct."""
