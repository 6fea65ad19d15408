"""The tasks that the holder of the maintenance lease runs between batches."""
