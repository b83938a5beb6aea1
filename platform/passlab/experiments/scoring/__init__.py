"""`passlab evaluate` and `passlab validate`, and the leaderboard's CSV."""
