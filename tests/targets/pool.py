"""An ordinary threaded Python program: idle workers, and threads waiting in several ways."""
import queue
import sys
import threading
import time

jobs: queue.Queue[int] = queue.Queue()
taken = threading.Lock()
taken.acquire()
for wait in [jobs.get, jobs.get, threading.Event().wait, taken.acquire, lambda: time.sleep(3600)]:
    threading.Thread(target=wait, daemon=True).start()
print("ready", flush=True)
sys.stdin.read()
