"""Hangs are found, and working programs are not accused."""
