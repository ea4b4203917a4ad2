"""Attaching, containers, and waits across processes."""
