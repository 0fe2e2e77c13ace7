// Three threads each hold a mutex for 150 ms, so they wait 450 ms in all. Four wait for work.
use std::sync::{Condvar, Mutex};
use std::{thread, time::Duration};

static LEDGER: Mutex<u64> = Mutex::new(0);
static IS_OVER: Mutex<bool> = Mutex::new(false);
static HAS_WORK: Condvar = Condvar::new();

#[inline(never)]
fn write_entry() {
    let mut entries = LEDGER.lock().unwrap();
    thread::sleep(Duration::from_millis(150));
    *entries += 1;
    drop(entries);
    std::hint::black_box(());
}

fn wait_for_work() {
    drop(HAS_WORK.wait_while(IS_OVER.lock().unwrap(), |is_over| !*is_over));
}

fn main() {
    let pool: Vec<_> = (0..4).map(|_| thread::spawn(wait_for_work)).collect();
    let writers: Vec<_> = (0..3).map(|_| thread::spawn(write_entry)).collect();
    writers.into_iter().for_each(|writer| writer.join().unwrap());
    *IS_OVER.lock().unwrap() = true;
    HAS_WORK.notify_all();
    pool.into_iter().for_each(|worker| worker.join().unwrap());
}
