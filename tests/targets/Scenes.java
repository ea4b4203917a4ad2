import java.io.*;
import java.nio.file.*;
import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.*;

/** Plays the scenes that its arguments name, all at once, and reports as target.h does. */
public class Scenes {
    interface Act { void run() throws Exception; }

    static final Object FIRST = new Object(), SECOND = new Object(), SHARED = new Object();
    static final ReentrantLock LEDGER = new ReentrantLock();
    static final Map<Thread, String> stops = new ConcurrentHashMap<>();
    static final AtomicLong rounds = new AtomicLong(), longestNap = new AtomicLong();
    static volatile Object garbage;
    static volatile long sink;

    static void report(String name) throws Exception {
        Path self = Files.readSymbolicLink(Paths.get("/proc/thread-self"));
        System.out.println("thread " + name + " " + self.getFileName());
    }

    /** The program is ready once the thread is in a method that ends in stop, if that is given. */
    static Thread spawn(String name, String stop, Act act) {
        CountDownLatch reported = new CountDownLatch(1);
        Thread thread = new Thread(() -> {
            try {
                report(name);
                reported.countDown();
                act.run();
            } catch (Exception e) {
                e.printStackTrace();
                Runtime.getRuntime().halt(1);
            }
        }, name);
        if (stop != null)
            stops.put(thread, stop);
        thread.start();
        while (reported.getCount() > 0)
            nap(1);
        return thread;
    }

    static void nap(long ms) {
        try {
            Thread.sleep(ms);
        } catch (InterruptedException e) {
            throw new Error(e);
        }
    }

    static void meet(CountDownLatch all) {
        all.countDown();
        while (all.getCount() > 0)
            nap(1);
    }

    /** A stop is a thread's state, a colon, and a method that is on its stack. */
    static void awaitStop(Thread thread, String stop) {
        String[] parts = stop.split(":");
        while (!Arrays.stream(thread.getStackTrace()).anyMatch(at -> at.getMethodName().equals(parts[1]))
               || !thread.getState().name().equals(parts[0]))
            nap(1);
    }

    static void enter(Object monitor) {
        synchronized (monitor) {
            sink++;
        }
    }

    static void take(Lock lock) { lock.lock(); }
    static void rest() { nap(1L << 40); }

    static void nest(Object outer, Object inner, CountDownLatch both) {
        synchronized (outer) {
            meet(both);
            enter(inner);
        }
    }

    static void monitors() {
        CountDownLatch both = new CountDownLatch(2);
        spawn("monitor-left", "BLOCKED:enter", () -> nest(FIRST, SECOND, both));
        spawn("monitor-right", "BLOCKED:enter", () -> nest(SECOND, FIRST, both));
    }

    static void locks() {
        CountDownLatch both = new CountDownLatch(2);
        Lock other = new ReentrantLock(true);
        spawn("lock-left", "WAITING:take", () -> { LEDGER.lock(); meet(both); take(other); });
        spawn("lock-right", "WAITING:take", () -> { other.lock(); meet(both); take(LEDGER); });
    }

    static class Store { final Lock stock = new ReentrantLock(); }
    static class Shop extends Store {
        private final Object till = new Object();
        void sell(CountDownLatch both) { synchronized (till) { meet(both); stock.lock(); } }
        void refill(CountDownLatch both) { stock.lock(); meet(both); enter(till); }
    }

    static void fields() {
        CountDownLatch both = new CountDownLatch(2);
        Shop shop = new Shop();
        spawn("field-left", "WAITING:sell", () -> shop.sell(both));
        spawn("field-right", "BLOCKED:enter", () -> shop.refill(both));
    }

    static void writer() {
        CountDownLatch both = new CountDownLatch(2);
        ReadWriteLock lock = new ReentrantReadWriteLock();
        spawn("write-left", "BLOCKED:enter",
              () -> { lock.writeLock().lock(); meet(both); enter(Act.class); });
        spawn("write-right", "WAITING:take",
              () -> { synchronized (Act.class) { meet(both); take(lock.readLock()); } });
    }

    static void readers() {
        CountDownLatch all = new CountDownLatch(3);
        ReadWriteLock lock = new ReentrantReadWriteLock();
        for (String name : List.of("reader-1", "reader-2"))
            spawn(name, "TIMED_WAITING:rest", () -> { lock.readLock().lock(); meet(all); rest(); });
        spawn("starved-writer", "WAITING:take", () -> { meet(all); take(lock.writeLock()); });
    }

    static class Account {
        long balance;
        synchronized void credit() { balance++; }
        void receive() { credit(); }
        synchronized void pay(Account other, Runnable[] pauses, int turn) {
            pauses[turn % 3].run();
            other.receive();
        }
    }

    /** Once this is loaded, the code that inlined receive is thrown away, under the frames that run it. */
    static class Overrider extends Account { void receive() {} }

    /** With -Xbatch, pay is compiled by then. Three kinds of pause keep that call from being inlined. */
    static void compiled() {
        CountDownLatch both = new CountDownLatch(2);
        Account left = new Account(), right = new Account();
        Runnable[] brief = {() -> {}, () -> {}, () -> {}}, last = {() -> meet(both)};
        for (int turn = 0; turn < 20000; turn++)
            left.pay(right, brief, turn);
        spawn("compiled-left", "BLOCKED:credit", () -> left.pay(right, last, 0));
        spawn("compiled-right", "BLOCKED:credit", () -> right.pay(left, last, 0));
    }

    static final CountDownLatch initialising = new CountDownLatch(2);
    static class Egg { static { meet(initialising); touchHen(); } static void touch() {} }
    static class Hen { static { meet(initialising); touchEgg(); } static void touch() {} }
    static void touchEgg() { Egg.touch(); }
    static void touchHen() { Hen.touch(); }

    static void classes() {
        spawn("class-left", "RUNNABLE:touchHen", Scenes::touchEgg);
        spawn("class-right", "RUNNABLE:touchEgg", Scenes::touchHen);
    }

    static native void withMutex(Runnable action);

    static void jni() {
        System.load(System.getProperty("jni"));
        CountDownLatch both = new CountDownLatch(2);
        spawn("jni-left", "BLOCKED:enter", () -> withMutex(() -> { meet(both); enter(SHARED); }));
        spawn("jni-right", "RUNNABLE:withMutex",
              () -> { synchronized (SHARED) { meet(both); withMutex(null); } });
    }

    /** The waiter has been notified, and needs its monitor back. */
    static void notified() {
        Object kept = new Object(), awaited = new Object();
        Thread waiter = spawn("notified-left", null,
                              () -> { synchronized (kept) { synchronized (awaited) { awaited.wait(); } } });
        awaitStop(waiter, "WAITING:wait");
        spawn("notified-right", "BLOCKED:enter",
              () -> { synchronized (awaited) { awaited.notify(); enter(kept); } });
    }

    static void signalled() {
        Lock kept = new ReentrantLock(), awaited = new ReentrantLock();
        Condition condition = awaited.newCondition();
        Thread waiter = spawn("signalled-left", null,
                              () -> { kept.lock(); awaited.lock(); condition.await(); });
        awaitStop(waiter, "WAITING:await");
        spawn("signalled-right", "WAITING:take",
              () -> { awaited.lock(); condition.signal(); take(kept); });
    }

    static void joined() {
        Object monitor = new Object();
        CountDownLatch both = new CountDownLatch(2);
        Thread child = spawn("join-right", "BLOCKED:enter", () -> { meet(both); enter(monitor); });
        spawn("join-left", "WAITING:join", () -> { synchronized (monitor) { meet(both); child.join(); } });
    }

    static void timed() {
        CountDownLatch both = new CountDownLatch(2);
        Lock one = new ReentrantLock(), other = new ReentrantLock();
        spawn("timed-left", "WAITING:take", () -> { one.lock(); meet(both); take(other); });
        spawn("timed-right", "TIMED_WAITING:tryLock",
              () -> { other.lock(); meet(both); one.tryLock(1, TimeUnit.DAYS); });
    }

    static void orphan() throws Exception {
        Lock lock = new ReentrantLock();
        spawn("forgetful", null, lock::lock).join();
        spawn("heir", "WAITING:take", () -> take(lock));
    }

    static void sleeper() {
        Object monitor = new Object();
        awaitStop(spawn("sleeper-with-a-long-name-\u00e9\ud83d\udca4", null,
                        () -> { synchronized (monitor) { rest(); } }), "TIMED_WAITING:rest");
        spawn("behind-sleeper", "BLOCKED:enter", () -> enter(monitor));
    }

    static void idle() throws Exception {
        for (ExecutorService pool : List.of(Executors.newFixedThreadPool(2), Executors.newCachedThreadPool(),
                                            Executors.newScheduledThreadPool(1), new ForkJoinPool(2)))
            pool.submit(() -> {}).get();
        new java.util.Timer();
        Object monitor = new Object();
        Thread waiter = spawn("object-waiter", "WAITING:wait",
                              () -> { synchronized (monitor) { monitor.wait(); } });
        spawn("joiner", "WAITING:join", waiter::join);
        spawn("consumer", "WAITING:take", () -> new ArrayBlockingQueue<>(1).take());
        spawn("napper", "TIMED_WAITING:rest", Scenes::rest);
    }

    /** The pool's only worker waits for a task that is queued behind it. */
    static void starved() {
        ExecutorService pool = Executors.newFixedThreadPool(1);
        Future<?> outer = pool.submit(() -> {
            report("pool-worker");
            stops.put(Thread.currentThread(), "WAITING:awaitDone");
            return pool.submit(() -> {}).get();
        });
        while (stops.isEmpty())
            nap(1);
        spawn("client", "WAITING:awaitDone", outer::get);
    }

    static long count(int times) {
        long sum = 1;
        for (int i = 0; i < times; i++)
            for (int j = 0; j < times; j++)
                sum = sum * 31 + (i ^ j);
        return sum;
    }

    /** Compiled counted loops have no safepoint poll under -XX:-UseCountedLoopSafepoints. */
    static void safepoint() throws Exception {
        for (int i = 0; i < 20000; i++)
            sink = count(30);
        spawn("bystander", null, () -> { for (;;) nap(5); });
        spawn("collector", null, () -> { System.in.read(); System.gc(); });
        spawn("counter", null, () -> { sink = count(2000000000); });
        rest();
    }

    static synchronized void critical() { nap(40); }

    static void hot() {
        for (int i = 0; i < 3; i++) {
            spawn("hot-monitor", null, () -> { for (;;) critical(); });
            spawn("hot-lock", null, () -> { for (;;) underLedger(40); });
        }
    }

    static void underLedger(int ms) {
        LEDGER.lock();
        nap(ms);
        LEDGER.unlock();
    }

    /** Healthy: new locks keep being made and moved, and are taken in either order behind a gate. */
    static volatile Object[] current = fresh();

    static Object[] fresh() {
        return new Object[] {new Object(), new Object(), new ReentrantLock(), new ReentrantLock(),
                             new ReentrantReadWriteLock()};
    }

    static void transact(Object[] all, int turn) throws Exception {
        ReadWriteLock gate = (ReadWriteLock) all[4];
        // Readers take the locks in one order, and a writer, who is alone, in the other.
        int flip = turn % 5 == 0 ? 1 : 0;
        Lock entry = flip == 1 ? gate.writeLock() : gate.readLock();
        Lock outer = (Lock) all[2 + flip], inner = (Lock) all[3 - flip];
        entry.lock();
        if (turn % 2 == 0) {
            synchronized (all[flip]) {
                synchronized (all[1 - flip]) {
                    churn(turn);
                    if (turn % 64 == 0)
                        all[1 - flip].notifyAll();
                }
            }
        } else {
            outer.lock();
            churn(turn);
            inner.lock();
            outer.unlock();
            churn(turn);
            inner.unlock();
        }
        entry.unlock();
    }

    static void churn(int turn) {
        garbage = new byte[20000];
        if (turn % 7 < 2)
            LockSupport.parkNanos(100_000);
    }

    static void busy() {
        for (int i = 0; i < 6; i++) {
            spawn("worker", null, () -> {
                for (int turn = 0;; turn++) {
                    transact(current, turn);
                    if (rounds.incrementAndGet() % 500 == 0)
                        current = fresh();
                }
            });
        }
        spawn("hirer", null, () -> {
            for (;;) {
                Thread temporary = new Thread(() -> { LEDGER.lock(); churn(0); LEDGER.unlock(); });
                temporary.start();
                underLedger(2);
                temporary.join();
            }
        });
    }

    static void collect() { spawn("mover", null, () -> { for (;;) { System.gc(); nap(15); } }); }

    static void crowd() {
        awaitStop(spawn("doorman", null, () -> { synchronized (SHARED) { rest(); } }), "TIMED_WAITING:rest");
        BlockingQueue<Object> queue = new LinkedBlockingQueue<>();
        for (int i = 0; i < 100; i++) {
            spawn("queuer", "BLOCKED:enter", () -> enter(SHARED));
            spawn("idler", "WAITING:take", queue::take);
        }
        spawn("ticker", null, () -> {
            for (long before = System.nanoTime();;) {
                nap(1);
                long now = System.nanoTime();
                longestNap.accumulateAndGet((now - before) / 1000, Math::max);
                before = now;
            }
        });
    }

    static void virtual() throws Exception {
        Runnable parked = LockSupport::park;
        Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, parked);
    }

    public static void main(String[] scenes) throws Exception {
        for (String scene : scenes)
            Scenes.class.getDeclaredMethod(scene).invoke(null);
        stops.forEach(Scenes::awaitStop);
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        System.out.println("ready");
        for (String line; (line = input.readLine()) != null;) {
            if (line.equals("collect")) {
                Class.forName("Scenes$Overrider");
                System.gc();
            }
            System.out.println("counters pause_us=" + longestNap.getAndSet(0));
        }
        Runtime.getRuntime().halt(0);
    }
}
