// One thread takes an RwLock twice, in two modes such as `rw`. For `rr`, a writer comes between.
use std::{io, sync::Barrier, sync::RwLock, thread};

extern "C" {
    fn gettid() -> i32;
}

#[inline(never)]
fn relock(order: &str, table: &RwLock<u32>, is_held: &Barrier) {
    match order {
        "rr" => {
            let first = table.read().unwrap();
            is_held.wait();
            while table.try_read().is_ok() {
                thread::yield_now();
            }
            println!("{}", *first + *table.read().unwrap());
        }
        "rw" => {
            let first = table.read().unwrap();
            *table.write().unwrap() += *first;
        }
        "wr" => {
            let mut first = table.write().unwrap();
            *first += *table.read().unwrap();
        }
        _ => {
            let first = table.write().unwrap();
            *table.write().unwrap() += *first;
        }
    }
}

fn main() {
    let order = &std::env::args().nth(1).unwrap();
    let (table, is_held) = (&RwLock::new(0), &Barrier::new(2));
    thread::scope(|scope| {
        println!("spawn holder");
        scope.spawn(move || {
            println!("thread holder {}", unsafe { gettid() });
            relock(order, table, is_held);
        });
        if order == "rr" {
            println!("spawn writer");
            scope.spawn(move || {
                println!("thread writer {}", unsafe { gettid() });
                is_held.wait();
                *table.write().unwrap() += 1;
            });
        }
        println!("ready");
        io::stdin().lines().count();
        std::process::exit(0);
    });
}
