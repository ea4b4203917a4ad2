"""Each lock family gets its kind, holder and waiters."""
