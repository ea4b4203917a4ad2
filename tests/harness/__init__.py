"""Builds and starts targets, and runs lockwatch on them. See docs/contributing/testing.md."""
from .compile import BUILDS, TARGETS, Build, build
from .cpus import CPU, ROOT, binutil
from .machine import MACHINE
from .process import TIMEOUT, Target, require, wait_settled, wait_until
from .tool import LOCKWATCH, Snapshot, dump, environment, functions, lockwatch

__all__ = [
    "BUILDS", "CPU", "LOCKWATCH", "MACHINE", "ROOT", "TARGETS", "TIMEOUT", "Build", "Snapshot",
    "Target", "binutil", "build", "dump", "environment", "functions", "lockwatch", "require",
    "wait_settled", "wait_until",
]
