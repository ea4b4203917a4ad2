"""Builds and starts targets, and runs lockwatch on them. See docs/testing.md."""
from .compile import BUILDS, ROOT, TARGETS, Build, build
from .process import TIMEOUT, Target, require, wait_until
from .tool import LOCKWATCH, Snapshot, dump, environment, functions, lockwatch

__all__ = [
    "BUILDS", "LOCKWATCH", "ROOT", "TARGETS", "TIMEOUT", "Build", "Snapshot", "Target", "build",
    "dump", "environment", "functions", "lockwatch", "require", "wait_until",
]
