"""Recordings and reports."""
