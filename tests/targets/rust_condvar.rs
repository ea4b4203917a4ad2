// "innocent" sleeps on a Condvar, and will take the mutex again before its wait returns. "holder"
// has that mutex for good, so no count of suspects can hide a mistake.
// With `--cfg parking_lot` they are that crate's, and "innocent" was handed the mutex when it last woke.
#[cfg(parking_lot)]
use parking_lot::{const_mutex, Condvar, Mutex, MutexGuard};
#[cfg(not(parking_lot))]
use std::sync::{Condvar, Mutex};
use std::{io, sync::Barrier, thread};

#[cfg(parking_lot)]
static QUEUE: Mutex<Vec<u32>> = const_mutex(Vec::new());
#[cfg(not(parking_lot))]
static QUEUE: Mutex<Vec<u32>> = Mutex::new(Vec::new());
static FILLED: Condvar = Condvar::new();

#[cfg(parking_lot)]
macro_rules! lock { () => { QUEUE.lock() }; }
#[cfg(not(parking_lot))]
macro_rules! lock { () => { QUEUE.lock().unwrap() }; }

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
        let mut queue = lock!();
        step.wait();
        while queue.pop().is_none() {
            #[cfg(parking_lot)]
            FILLED.wait(&mut queue);
            #[cfg(not(parking_lot))]
            {
                queue = FILLED.wait(queue).unwrap();
            }
        }
    });
    #[cfg(parking_lot)]
    {
        let queue = lock!();
        FILLED.notify_one();
        MutexGuard::unlock_fair(queue);
    }
    start("holder", step, |step| {
        let _queue = lock!();
        step.wait();
        loop {
            unsafe { pause() };
        }
    });
    start("waiter", step, |step| {
        step.wait();
        lock!().push(1);
    });
    println!("ready");
    io::stdin().lines().count();
}
