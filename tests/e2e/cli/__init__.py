"""Commands, options and output."""
