"""Threads that want the GIL. Usage: gil.py SCENARIO. It reports as target.h describes."""
import ctypes
import mmap
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Callable

releasing, keeping = ctypes.CDLL(None), ctypes.PyDLL(None)  # what each does with the GIL in a call
native = ctypes.create_string_buffer(256)


def say(line: str) -> None:
    keeping.write(1, f"{line}\n".encode(), len(line) + 1)


def spawn(role: str, body: Callable[[], object]) -> None:
    thread = threading.Thread(target=body, daemon=True)
    thread.start()
    say(f"thread {role} {thread.native_id}")


def tick() -> None:
    while True:
        time.sleep(0.001)


def compute() -> None:
    while True:
        sum(range(100))


def keep_gil(call: Callable[[], object]) -> None:
    """Starts the thread that makes the call once it is told to, while the main thread ticks."""
    def keeper() -> None:
        sys.stdin.readline()
        say("keeping")
        call()
    spawn("keeper", keeper)
    say("ready")
    tick()


def deadlock() -> None:
    releasing.pthread_mutex_lock(native)
    keep_gil(lambda: keeping.pthread_mutex_lock(native))


def long_call() -> None:
    releasing.pthread_spin_init(native, 0)
    releasing.pthread_spin_lock(native)
    keep_gil(lambda: keeping.pthread_spin_lock(native))


def future_version() -> None:
    version = ctypes.c_ulong.in_dll(keeping, "Py_Version")
    page = ctypes.c_void_p(ctypes.addressof(version) & -mmap.PAGESIZE)
    releasing.mprotect(page, mmap.PAGESIZE, mmap.PROT_READ | mmap.PROT_WRITE)
    version.value = 0x036300f0
    deadlock()


def busy() -> None:
    for body in compute, compute, compute, tick:
        spawn("busy", body)


def idle() -> None:
    # Laid out as the GIL is: held, and with its mutex just after its condvar.
    ctypes.memmove(native, (ctypes.c_long * 3)(5000, ctypes.addressof(native), 1), 24)
    condvar, mutex = ctypes.byref(native, 32), ctypes.byref(native, 80)
    deadline = (ctypes.c_long * 2)(int(time.time()) + 3600, 0)
    spawn("condvar", lambda: releasing.pthread_mutex_lock(mutex)
          or releasing.pthread_cond_timedwait(condvar, mutex, deadline))
    lock = threading.Lock()
    lock.acquire()
    spawn("lock", lock.acquire)
    spawn("lock", lambda: lock.acquire(timeout=3600))
    spawn("event", threading.Event().wait)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(time.sleep, [0.01] * 3))
        serve()


def serve() -> None:
    say("ready")
    sys.stdin.read()
    os._exit(0)


PR_SET_PTRACER = 0x59616d61
releasing.prctl(PR_SET_PTRACER, ctypes.c_long(-1))
say(f"lock native {ctypes.addressof(native):#x}")
globals()[sys.argv[1]]()
serve()
