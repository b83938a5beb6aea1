"""A user's build: its compile commands, its objects, recipes, and the launcher that applies them."""
