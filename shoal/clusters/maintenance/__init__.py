"""Plans merges, splits, archiving and users' corrections."""
