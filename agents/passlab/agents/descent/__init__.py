"""The search behind `passlab shrink`, and the mining of what it starts from."""
