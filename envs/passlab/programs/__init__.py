"""The Program value, and the datasets and files that programs come from."""
