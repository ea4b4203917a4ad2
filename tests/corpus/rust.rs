// Rust's Mutex and RwLock. It takes arguments and reports as stage.h describes.
use std::io::{self, Read};
use std::os::raw::{c_int, c_long};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::*};
use std::sync::{Mutex, MutexGuard, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::{env, mem, process, thread, time::Duration};

extern "C" {
    fn gettid() -> c_int;
    fn prctl(option: c_int, ...) -> c_int;
}

static ABSENT: AtomicUsize = AtomicUsize::new(0);
static STOPPING: AtomicBool = AtomicBool::new(false);
static SINK: AtomicU64 = AtomicU64::new(0);

trait Family: 'static {
    type Lock: Default + Sync;
    type Guard;
    const HOLDERS: usize = 1;
    fn take(lock: &'static Self::Lock) -> Self::Guard;
    fn try_take(lock: &'static Self::Lock) -> Option<Box<dyn Held>>;
    fn contend(lock: &'static Self::Lock);
}

trait Held {}
impl<T> Held for T {}

macro_rules! family {
    ($name:ident, $lock:ident, $guard:ident, $holders:expr, $take:ident, $try:ident, $rival:ident) => {
        struct $name;
        impl Family for $name {
            type Lock = $lock<u64>;
            type Guard = $guard<'static, u64>;
            const HOLDERS: usize = $holders;
            fn take(lock: &'static Self::Lock) -> Self::Guard {
                lock.$take().unwrap()
            }
            fn try_take(lock: &'static Self::Lock) -> Option<Box<dyn Held>> {
                lock.$try().ok().map(|guard| Box::new(guard) as _)
            }
            fn contend(lock: &'static Self::Lock) {
                *lock.$rival().unwrap() += 1
            }
        }
    };
}
family!(Plain, Mutex, MutexGuard, 1, lock, try_lock, lock);
family!(Writer, RwLock, RwLockWriteGuard, 1, write, try_write, write);
family!(Readers, RwLock, RwLockReadGuard, 2, read, try_write, write);

type Pair<F> = &'static [<F as Family>::Lock; 2];
type Part<F> = (&'static str, fn(Pair<F>));

fn arrive() {
    ABSENT.fetch_sub(1, SeqCst);
}

fn note(value: u64) {
    SINK.store(value, Relaxed)
}

#[inline(never)]
fn fetch() -> u64 {
    let (mut ours, _theirs) = UnixStream::pair().unwrap();
    arrive();
    ours.read(&mut [0; 16]).unwrap_or(0) as u64
}

#[inline(never)]
fn descend(depth: u32) {
    if depth == 0 {
        return note(fetch());
    }
    descend(depth - 1);
    note(depth.into())
}

#[inline(never)]
fn finish<G>(guard: G, result: u64) {
    note(result);
    drop(guard)
}

fn holders<F: Family>() -> [Part<F>; 6] {
    [
        ("asleep", |locks| {
            let _guard = F::take(&locks[0]);
            arrive();
            thread::sleep(Duration::from_secs(3600))
        }),
        ("reading", |locks| {
            let _guard = F::take(&locks[0]);
            note(fetch())
        }),
        ("deep", |locks| {
            let _guard = F::take(&locks[0]);
            descend(6)
        }),
        ("computing", |locks| {
            let _guard = F::take(&locks[0]);
            arrive();
            let mut hash = 1u64;
            while !STOPPING.load(Relaxed) {
                hash = hash.wrapping_mul(1099511628211) ^ hash >> 29
            }
            note(hash)
        }),
        ("unlocks-elsewhere", |locks| finish(F::take(&locks[0]), fetch())),
        ("if-threaded", |locks| {
            let _guard = (!STOPPING.load(Relaxed)).then(|| F::take(&locks[0]));
            note(fetch())
        }),
    ]
}

fn decoys<F: Family>() -> [Part<F>; 5] {
    [
        ("released", |locks| loop {
            drop(F::take(&locks[0]));
            note(fetch())
        }),
        ("yet-to-take", |locks| {
            let size = fetch();
            let _guard = F::take(&locks[0]);
            note(size)
        }),
        ("deferred", |locks| {
            let _guard = STOPPING.load(Relaxed).then(|| F::take(&locks[0]));
            note(fetch())
        }),
        ("neighbour", |locks| {
            let _guard = F::take(&locks[1]);
            note(fetch())
        }),
        ("failed-try", |locks| {
            let _guard = F::try_take(&locks[0]);
            note(fetch())
        }),
    ]
}

fn never_unlocks<F: Family>(locks: Pair<F>) {
    mem::forget(F::take(&locks[0]));
    note(fetch())
}

fn waiter<F: Family>(locks: Pair<F>) {
    arrive();
    F::contend(&locks[0])
}

fn cast<F: Family>((part, body): Part<F>, scene: &str, locks: Pair<F>) {
    let role = format!("{}/{}", part, scene);
    println!("spawn {}", role);
    ABSENT.fetch_add(1, SeqCst);
    thread::spawn(move || {
        let tid = unsafe { gettid() };
        if role == "holder/computing" {
            println!("busy {}", tid);
        }
        println!("thread {} {}", role, tid);
        body(locks)
    });
    while ABSENT.load(SeqCst) > 0 {
        thread::sleep(Duration::from_micros(100))
    }
}

fn perform<F: Family>(scenes: &[String]) {
    if scenes.is_empty() {
        holders::<F>().iter().for_each(|part| println!("scene {}", part.0));
        decoys::<F>().iter().for_each(|part| println!("scene lost-{}", part.0));
        process::exit(0)
    }
    for scene in scenes {
        let locks: Pair<F> = Box::leak(Box::default());
        println!("lock {} {:p}\nlock {}/end {:p}", scene, &locks[0], scene, &locks[1]);
        let alone = scene.strip_prefix("lost-");
        let cast_decoys = |held: bool| {
            for part in decoys::<F>() {
                if alone.unwrap_or(part.0) == part.0 && held == (part.0 == "failed-try") {
                    cast::<F>(part, scene, locks)
                }
            }
        };
        let lead = holders::<F>().into_iter().find(|part| part.0 == scene);
        cast_decoys(false);
        for _ in 0..F::HOLDERS {
            cast::<F>(("holder", lead.map_or(never_unlocks::<F>, |part| part.1)), scene, locks)
        }
        cast_decoys(true);
        cast::<F>(("waiter", waiter::<F>), scene, locks)
    }
}

fn main() {
    const PR_SET_PTRACER: c_int = 0x59616d61;
    unsafe { prctl(PR_SET_PTRACER, -1 as c_long) };
    let args: Vec<String> = env::args().collect();
    match args.get(1).map(String::as_str) {
        Some("rust-mutex") => perform::<Plain>(&args[2..]),
        Some("rust-rwlock-writer") => perform::<Writer>(&args[2..]),
        Some("rust-rwlock-readers") => perform::<Readers>(&args[2..]),
        _ => process::exit(2),
    }
    println!("ready");
    while io::stdin().read_line(&mut String::new()).unwrap_or(0) > 0 {}
    process::exit(0)
}
