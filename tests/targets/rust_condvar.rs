// "innocent" sleeps on a Condvar, and will take the mutex again before its wait returns. "holder"
// has that mutex for good, so no count of suspects can hide a mistake.
use std::sync::{Barrier, Condvar, Mutex};
use std::{io, thread};

static QUEUE: Mutex<Vec<u32>> = Mutex::new(Vec::new());
static FILLED: Condvar = Condvar::new();

extern "C" {
    fn gettid() -> i32;
    fn pause() -> i32;
}

fn start(role: &'static str, has_lock: &'static Barrier, body: fn(&Barrier)) {
    println!("spawn {role}");
    thread::spawn(move || {
        println!("thread {role} {}", unsafe { gettid() });
        body(has_lock)
    });
    has_lock.wait();
}

fn main() {
    let step = Box::leak(Box::new(Barrier::new(2)));
    start("innocent", step, |step| {
        let mut queue = QUEUE.lock().unwrap();
        step.wait();
        while queue.pop().is_none() {
            queue = FILLED.wait(queue).unwrap();
        }
    });
    start("holder", step, |step| {
        let _queue = QUEUE.lock().unwrap();
        step.wait();
        loop {
            unsafe { pause() };
        }
    });
    start("waiter", step, |step| {
        step.wait();
        QUEUE.lock().unwrap().push(1);
    });
    println!("ready");
    io::stdin().lines().count();
}
