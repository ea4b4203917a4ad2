"""Names of locks and frames."""
