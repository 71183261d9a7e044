"""What makes recordings. Nothing here gives a verdict or names a cause."""
