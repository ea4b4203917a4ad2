// A thread waits for a lock, in a generic method that is inlined into its caller.
mod bank {
    use std::sync::Mutex;

    pub struct Vault<T>(pub Mutex<T>);

    impl<T> Vault<T> {
        #[inline(always)]
        pub fn open(&self) {
            drop(self.0.lock());
        }
    }

    #[inline(never)]
    pub fn audit(vault: &Vault<u64>) {
        vault.open();
        println!("opened");
    }
}

fn main() {
    let vault: &'static _ = Box::leak(Box::new(bank::Vault(std::sync::Mutex::new(0))));
    let _held = vault.0.lock();
    std::thread::spawn(move || {
        let own = std::fs::read_link("/proc/thread-self").unwrap();
        println!("thread waiter {}\nready", own.file_name().unwrap().to_str().unwrap());
        bank::audit(vault);
    });
    let _ = std::io::stdin().read_line(&mut String::new());
}
