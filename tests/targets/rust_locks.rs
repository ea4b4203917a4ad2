// One thread parked in each of the waits of Rust's std. It reports as target.h describes.
use std::os::raw::{c_int, c_long};
use std::sync::{mpsc, Condvar, Mutex, Once, RwLock};
use std::{io, mem, thread};

extern "C" {
    fn gettid() -> c_int;
    fn prctl(option: c_int, ...) -> c_int;
}

static MUTEX: Mutex<u32> = Mutex::new(0);
static WRITTEN: RwLock<u32> = RwLock::new(0);
static READ: RwLock<u32> = RwLock::new(0);
static CONDVAR: Condvar = Condvar::new();
static CONDVAR_MUTEX: Mutex<u32> = Mutex::new(0);
static ONCE: Once = Once::new();

fn report_lock<T>(name: &str, lock: &T) {
    println!("lock {} {:p}", name, lock);
}

fn spawn(role: &'static str, body: impl FnOnce() + Send + 'static) {
    println!("spawn {}", role);
    thread::spawn(move || {
        println!("thread {} {}", role, unsafe { gettid() });
        body()
    });
}

fn serve() -> ! {
    println!("ready");
    while io::stdin().read_line(&mut String::new()).unwrap_or(0) > 0 {}
    std::process::exit(0)
}

fn contend() {
    let pause = || thread::sleep(std::time::Duration::from_micros(50));
    loop {
        MUTEX.lock().map(|_guard| pause()).unwrap();
        WRITTEN.write().map(|_guard| pause()).unwrap();
        WRITTEN.read().map(|_guard| pause()).unwrap();
    }
}

fn main() {
    const PR_SET_PTRACER: c_int = 0x59616d61;
    unsafe { prctl(PR_SET_PTRACER, -1 as c_long) };
    if std::env::args().any(|word| word == "busy") {
        (0..4).for_each(|_| spawn("busy", contend));
        serve();
    }
    report_lock("mutex", &MUTEX);
    report_lock("written", &WRITTEN);
    report_lock("read", &READ);
    report_lock("condvar", &CONDVAR);
    report_lock("once", &ONCE);

    mem::forget((MUTEX.lock(), WRITTEN.write(), READ.read(), READ.read()));
    spawn("mutex", || drop(MUTEX.lock()));
    spawn("reader", || drop(WRITTEN.read()));
    spawn("writer", || drop(WRITTEN.write()));
    spawn("writer-behind-readers", || drop(READ.write()));
    // Two notifications leave the counter at 2, which is also what a contended mutex holds.
    CONDVAR.notify_all();
    CONDVAR.notify_all();
    spawn("condvar", || drop(CONDVAR.wait_while(CONDVAR_MUTEX.lock().unwrap(), |_| true)));
    spawn("parked", || loop {
        thread::park()
    });
    let (_sender, receiver) = mpsc::channel::<u32>();
    spawn("channel", move || drop(receiver.recv()));
    ONCE.call_once(|| {
        spawn("once", || ONCE.call_once(|| ()));
        spawn("once", || ONCE.call_once(|| ()));
        serve()
    });
}
