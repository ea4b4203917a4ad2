"""An ordinary threaded Python program: idle workers, and threads waiting in several ways."""
import queue
import sys
import threading
import time
from collections.abc import Callable

jobs: queue.Queue[int] = queue.Queue()
taken = threading.Lock()
taken.acquire()
waits: list[Callable[[], object]] = [
    jobs.get, jobs.get, threading.Event().wait, taken.acquire, lambda: time.sleep(3600)]
for wait in waits:
    threading.Thread(target=wait, daemon=True).start()
print("ready", flush=True)
sys.stdin.read()
