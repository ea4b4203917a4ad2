// Two threads take two locks in opposite orders: `mutex`, or the modes of two RwLocks, such as `rw`.
// With `--cfg parking_lot` they are that crate's locks, and otherwise std's.
#[cfg(parking_lot)]
use parking_lot::{Mutex, RwLock};
#[cfg(not(parking_lot))]
use std::sync::{Mutex, RwLock};
use std::{io, sync::Barrier, thread};

#[cfg(parking_lot)]
macro_rules! guard { ($taken:expr) => { $taken }; }
#[cfg(not(parking_lot))]
macro_rules! guard { ($taken:expr) => { $taken.unwrap() }; }

extern "C" {
    fn gettid() -> i32;
}

#[derive(Default)]
struct Side {
    mutex: Mutex<u32>,
    table: RwLock<u32>,
}

#[inline(never)]
fn cross(order: &str, mine: &Side, other: &Side, both_hold: &Barrier) {
    match order {
        "mutex" => {
            let first = guard!(mine.mutex.lock());
            both_hold.wait();
            *guard!(other.mutex.lock()) += *first;
        }
        "rw" => {
            let first = guard!(mine.table.read());
            both_hold.wait();
            *guard!(other.table.write()) += *first;
        }
        "wr" => {
            let mut first = guard!(mine.table.write());
            both_hold.wait();
            *first += *guard!(other.table.read());
        }
        _ => {
            let first = guard!(mine.table.write());
            both_hold.wait();
            *guard!(other.table.write()) += *first;
        }
    }
}

fn main() {
    let order = &std::env::args().nth(1).unwrap();
    let (sides, both_hold) = (&[Side::default(), Side::default()], &Barrier::new(2));
    thread::scope(|scope| {
        for (index, role) in ["left", "right"].into_iter().enumerate() {
            println!("spawn {role}");
            scope.spawn(move || {
                println!("thread {role} {}", unsafe { gettid() });
                cross(order, &sides[index], &sides[1 - index], both_hold);
            });
        }
        println!("ready");
        io::stdin().lines().count();
        std::process::exit(0);
    });
}
