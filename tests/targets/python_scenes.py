"""Threads among Python's own locks, on 3.9 and later. Usage: python_scenes.py SCENE [ARGUMENT...].
It reports as target.h describes. A comment `# at NAME` marks a line for the tests."""
import contextlib
import ctypes
import fcntl
import importlib
import io
import logging
import os
import queue
import re
import signal
import sys
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Callable, Iterator, NoReturn

releasing, keeping = ctypes.CDLL(None), ctypes.PyDLL(None)  # what each does with the GIL in a call
HOUR = 3600

first, second, baton = threading.Lock(), threading.Lock(), threading.Lock()
reentrant = threading.RLock()
shards = [threading.Lock(), threading.Lock()]
jobs: "queue.Queue[int]" = queue.Queue()
never = threading.Event()
pool = ThreadPoolExecutor(2)


def say(line: str) -> None:
    data = f"{line}\n".encode()
    keeping.write(1, data, len(data))


def spawn(role: str, body: Callable[..., object], *args: object) -> threading.Thread:
    thread = threading.Thread(target=body, args=args, name=role, daemon=True)
    thread.start()
    say(f"thread {role} {thread.native_id}")
    return thread


def rest() -> NoReturn:
    while True:
        time.sleep(HOUR)  # at rest


def serve() -> NoReturn:
    say("ready")
    sys.stdin.read()
    os._exit(0)


def take(lock: Any) -> None:
    with lock:  # at take
        pass


def hold(lock: Any, meeting: threading.Barrier, then: Callable[..., object], *args: object) -> None:
    with lock:
        meeting.wait()
        then(*args)  # at hold


def in_turn(*steps: Callable[[], object]) -> None:
    for step in steps:
        step()


def holder(role: str, lock: Any, then: Callable[..., object] = rest, *args: object) -> None:
    """Returns once the thread is in a with block on the lock."""
    meeting = threading.Barrier(2)
    spawn(role, hold, lock, meeting, then, *args)
    meeting.wait()


def cross(name: str, one: Any, other: Any, wait: Callable[[Any], object] = take) -> None:
    meeting = threading.Barrier(2)
    spawn(name, hold, one, meeting, wait, other)
    spawn(name, hold, other, meeting, wait, one)


def borrow(lock: Any) -> None:
    lock.acquire()
    try:
        pass
    finally:
        lock.release()


class Account:
    def __init__(self) -> None:
        self.lock = threading.Lock()

    @contextlib.contextmanager
    def frozen(self) -> Iterator[None]:
        with self.lock:
            yield

    def audit(self) -> None:
        with self.lock:
            pass

    def pay(self, other: "Account", meeting: threading.Barrier) -> None:
        self.lock.acquire()
        try:
            meeting.wait()
            other.lock.acquire()
            other.lock.release()
        finally:
            self.lock.release()

    @contextlib.contextmanager
    def taken(self) -> Iterator[None]:
        self.lock.acquire()
        try:
            yield
        finally:
            self.lock.release()

    def watch(self) -> None:
        time.sleep(HOUR)
        self.recover()

    def recover(self) -> None:
        self.lock.release()


class Gate:
    """A native mutex."""

    def __init__(self) -> None:
        self.mutex = ctypes.create_string_buffer(64)

    def __enter__(self) -> None:
        releasing.pthread_mutex_lock(self.mutex)

    def __exit__(self, *exception: object) -> None:
        releasing.pthread_mutex_unlock(self.mutex)


class Wrapper:
    def __init__(self) -> None:
        self.inner = threading.Lock()

    def __enter__(self) -> None:
        self.inner.acquire()

    def __exit__(self, *exception: object) -> None:
        self.inner.release()


class Forwarder(logging.Handler):
    def __init__(self, then: Callable[[], object]) -> None:
        super().__init__()
        self.then = then

    def emit(self, record: logging.LogRecord) -> None:
        self.then()


def logger_that(then: Callable[[], object]) -> logging.Logger:
    logger = logging.Logger("scene")
    logger.addHandler(Forwarder(then))
    return logger


def stack_up(meeting: threading.Barrier, one: Any, other: Any) -> None:
    with contextlib.ExitStack() as stack:
        stack.enter_context(one)
        meeting.wait()
        stack.enter_context(other)


def import_cycle(directory: str) -> None:
    with open(f"{directory}/plugin.py", "w") as source:
        source.write("import __main__\n"
                     "__main__.spawn('import', __import__, 'plugin').join()\n")
    sys.path.insert(0, directory)
    sys.dont_write_bytecode = True
    spawn("import", importlib.import_module, "plugin")
    while sum(thread.name == "import" for thread in threading.enumerate()) < 2:
        time.sleep(0.001)
    os.remove(source.name)


def cycles(directory: str = ".") -> None:
    """The threads of each role are a deadlock."""
    import_cycle(directory)
    cross("lock", first, second)
    cross("rlock", reentrant, threading.RLock())
    cross("acquire", shards[0], shards[1], borrow)
    cross("condition", threading.Condition(), threading.Condition(threading.Lock()))
    cross("wrapper", Wrapper(), Wrapper())
    cross("native", threading.Lock(), Gate())
    for role, wait in ("again", take), ("acquire-again", borrow):
        lock = threading.Lock()
        holder(role, lock, wait, lock)

    one, other, both_frozen = Account(), Account(), threading.Barrier(2)
    spawn("generator", hold, one.frozen(), both_frozen, other.audit)
    spawn("generator", hold, other.frozen(), both_frozen, one.audit)

    payer, payee, both_paying = Account(), Account(), threading.Barrier(2)
    for _ in range(100):  # until the interpreter has specialised its instructions
        payer.pay(payee, threading.Barrier(1))
    spawn("finally", payer.pay, payee, both_paying)
    spawn("finally", hold, payee.taken(), both_paying, payer.audit)

    def nest(outer: Any, inner: Any) -> None:
        if not outer.acquire(timeout=HOUR):
            return
        for _ in range(2):
            both_nested.wait()
            inner.acquire()
            inner.release()
        outer.release()
    nested, both_nested = [threading.Lock(), threading.Lock()], threading.Barrier(2)
    for order in nested, nested[::-1]:
        spawn("calls", nest, *order)

    pair, both_stacked = [threading.Lock(), threading.Lock()], threading.Barrier(2)
    for order in pair, pair[::-1]:
        spawn("exit-stack", stack_up, both_stacked, *order)

    joined = threading.Lock()
    holder("join", joined, lambda: spawn("join", take, joined).join())

    state, emitting = threading.Lock(), threading.Barrier(2)
    logger = logger_that(lambda: in_turn(emitting.wait, lambda: take(state)))
    holder("logging", state, in_turn, emitting.wait, lambda: logger.error("second"))
    spawn("logging", logger.error, "first")


def wait_for_release(lock: Any) -> None:
    lock.acquire()
    lock.acquire()


def step_out(lock: Any, then: Callable[[], object]) -> None:
    lock.release()
    then()
    lock.acquire()


def keep(lock: Any, meeting: threading.Barrier, then: Callable[[], object] = rest) -> None:
    lock.acquire()
    meeting.wait()
    then()


def rescue() -> None:
    time.sleep(HOUR)
    second.release()


def outside_sections(lock: Any) -> None:
    """Each of these names both acquire() and release(), and does not hold the lock."""
    def give_up() -> None:
        if not lock.acquire(blocking=False):
            time.sleep(HOUR)
            return
        lock.release()

    def skip(wanted: bool) -> None:
        if wanted:
            lock.acquire()
        time.sleep(HOUR)
        if wanted:
            lock.release()

    def come_late() -> None:
        try:
            time.sleep(HOUR)
            lock.acquire()
        finally:
            lock.release()

    def move_on(current: Any) -> None:
        current.acquire()
        own, current = current, lock
        time.sleep(HOUR)
        current = own
        current.release()
    spawn("bystander", give_up)
    spawn("bystander", skip, False)
    spawn("bystander", come_late)
    spawn("bystander", move_on, threading.Lock())


def lookalikes() -> None:
    """Each of these would go on in an hour, if not before."""
    spawn("signal", wait_for_release, baton)
    inside = threading.Lock()
    holder("signal-in-block", inside, inside.acquire)

    left = threading.Lock()
    taker = threading.Thread(target=left.acquire)
    taker.start()
    taker.join()
    spawn("left", borrow, left)
    outside_sections(left)

    def lend(lock: Any) -> None:
        meeting = threading.Barrier(2)
        spawn("borrower", keep, lock, meeting)
        meeting.wait()
    lent = threading.Lock()
    holder("lender", lent, step_out, lent, lambda: lend(lent))

    spawn("rescuer", rescue)
    cross("rescued", first, second)
    threading.Timer(HOUR, shards[0].release).start()
    cross("timer", shards[0], shards[1])
    freed = threading.Lock()
    threading.Timer(HOUR, lambda: freed.release()).start()
    cross("timer", freed, threading.Lock())
    watched = Account()
    spawn("watchdog", watched.watch)
    cross("watched", watched.lock, threading.Lock())
    cross("timed", threading.Lock(), threading.Lock(), lambda lock: lock.acquire(timeout=HOUR))


def await_change(condition: threading.Condition) -> None:
    with condition:
        condition.wait()


def idle() -> None:
    spawn("event", never.wait)
    spawn("queue", jobs.get)
    spawn("simple-queue", queue.SimpleQueue().get)
    spawn("condvar", await_change, threading.Condition())
    spawn("semaphore", threading.Semaphore(0).acquire)
    say(f"thread pool {pool.submit(threading.get_native_id).result()}")
    holder("resting", first)

    def größe(*_: object) -> int:
        rest()  # at callback

    def sort() -> None:
        compare = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(größe)
        releasing.qsort((ctypes.c_int * 2)(), 2, 4, compare)  # at sort

    def generate() -> Iterator[None]:
        yield sort()  # type: ignore[func-returns-value]  # at generate
    spawn("a-name-that-is-longer-than-the-kernel's-名前", lambda: list(generate()))


def stall() -> None:
    holder("sleeper", first)
    spawn("waiter", take, first)


def stalls() -> None:
    stall()

    def serve_forever() -> None:
        second.acquire()
        try:
            meeting.wait()
            while True:
                time.sleep(HOUR)
        finally:
            second.release()
    meeting = threading.Barrier(2)
    spawn("loop-holder", serve_forever)
    meeting.wait()
    spawn("loop-waiter", take, second)
    slots = threading.Semaphore(1)
    holder("slot-holder", slots)
    spawn("slot-waiter", take, slots)

    file = io.BufferedWriter(io.FileIO(os.pipe()[1], "w"))
    for _ in range(2):
        spawn("writer", file.write, bytes(1 << 20))


def own_pool() -> None:
    both = threading.Barrier(2)

    def task() -> None:
        say(f"thread stuck {threading.get_native_id()}")
        if both.wait() == 0:
            say("ready")
        pool.submit(int).result()
    futures: "list[Future[None]]" = [pool.submit(task) for _ in range(2)]
    futures[0].result()


def task_not_done() -> None:
    jobs.put(1)
    spawn("stuck", in_turn, jobs.get, jobs.get)
    say("ready")
    jobs.join()


def until_interrupt() -> None:
    spawn("worker", jobs.get)
    spawn("janitor", never.wait)
    try:
        say("ready")
        threading.Event().wait()
    except KeyboardInterrupt:
        never.set()


def process_pool() -> None:
    import multiprocessing
    with multiprocessing.get_context("fork").Pool(2) as workers:
        workers.map(hex, [1, 2])
        serve()


def bare_cycle() -> None:
    meeting = threading.Barrier(2)
    spawn("stuck", keep, first, meeting, lambda: borrow(second))
    keep(second, meeting, lambda: in_turn(lambda: say("ready"), lambda: borrow(first)))


def fork(child: Callable[[], object]) -> None:
    pid = os.fork()
    if not pid:
        allow_tracing()
        say(f"thread child {os.getpid()}")
        say("ready")
        child()
        os._exit(0)
    os.waitpid(pid, 0)


def forked(kind: str) -> None:
    lock = first if kind == "lock" else reentrant
    holder("holder", lock)
    fork(lambda: take(lock))


def across_processes(path: str) -> None:
    """The child waits for a file lock that the main thread would give up, once it had `first`."""
    with open(path, "w") as file:
        fcntl.lockf(file, fcntl.LOCK_EX)
        pid = os.fork()
        if not pid:
            allow_tracing()
            fcntl.lockf(file, fcntl.LOCK_EX)
            os._exit(0)
        say(f"thread child {pid}")
        holder("reaper", first, os.waitpid, pid, 0)
        say("ready")
        take(first)


def runaway() -> None:
    pattern = re.compile("(a+)+$")

    def validate() -> None:
        sys.stdin.readline()
        say("matching")
        pattern.match("a" * 60 + "!")  # at match
    spawn("regex", validate)
    say("ready")
    while True:
        time.sleep(0.001)


def event_loop() -> None:
    import asyncio

    async def handle() -> None:
        say("ready")
        Future().result()
    spawn("resting", rest)
    asyncio.run(handle())


def forever(body: Callable[..., object], *args: object) -> NoReturn:
    while True:
        body(*args)


def slow_section() -> None:
    with first:
        time.sleep(0.02)  # at slow


def hot() -> None:
    for _ in range(4):
        spawn("busy", forever, slow_section)


def busy() -> None:
    """Correct use of everything, without a pause."""
    def nested() -> None:
        with first, reentrant, second, reentrant:
            time.sleep(0.0002)

    def pass_baton() -> None:
        with baton:
            helper = threading.Thread(target=baton.release)
            helper.start()
            baton.acquire()
            helper.join()

    def produce() -> None:
        for job in range(4):
            jobs.put(job)
        jobs.join()

    def pause_inside() -> None:
        with shards[0]:
            step_out(shards[0], lambda: take(shards[1]))

    def other_order() -> None:
        with shards[1]:
            borrow(shards[0])

    meeting = threading.Barrier(2)
    logger = logger_that(lambda: time.sleep(0.0002))
    bodies: "list[Callable[[], object]]" = [
        nested, nested, pass_baton, produce, lambda: in_turn(jobs.get, jobs.task_done),
        pause_inside, other_order, lambda: pool.submit(borrow, second).result(),
        meeting.wait, meeting.wait, lambda: logger.error("one"), lambda: logger.error("two")]
    for body in bodies:
        spawn("busy", forever, body)


def herd(count: str) -> None:
    """For the benchmark: idle workers, and one thread that times its naps."""
    longest = [0.0]

    def nap() -> None:
        start = time.monotonic()
        time.sleep(0.001)
        longest[0] = max(longest[0], time.monotonic() - start)
    for _ in range(int(count) - 2):
        spawn("worker", jobs.get)
    say(f"busy {spawn('napper', forever, nap).native_id}")
    say("ready")
    for _ in sys.stdin:
        time.sleep(0.01)  # for a nap that is under way
        pause, longest[0] = longest[0], 0
        say(f"counters pause_us={pause * 1e6:.0f}")


def allow_tracing() -> None:
    pr_set_ptracer = 0x59616d61
    releasing.prctl(pr_set_ptracer, ctypes.c_long(-1))


allow_tracing()
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would ignore it
globals()[sys.argv[1]](*sys.argv[2:])
serve()
