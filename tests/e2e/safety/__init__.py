"""No harm to the target, and none from it."""
