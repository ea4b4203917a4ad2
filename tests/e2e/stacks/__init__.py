"""Unwinding."""
