// An ordinary Rust program: collections, formatting, trait objects, recursion, threads, channels,
// files and caught panics, for about a second.
use std::collections::{BTreeMap, HashMap};
use std::io::Write;
use std::sync::{mpsc, Arc, Mutex};
use std::time::{Duration, Instant};

trait Node {
    fn value(&self) -> f64;
}

struct Leaf(f64);
struct Pair(Box<dyn Node>, Box<dyn Node>);

impl Node for Leaf {
    fn value(&self) -> f64 {
        self.0.sin().exp()
    }
}

impl Node for Pair {
    fn value(&self) -> f64 {
        self.0.value() + self.1.value()
    }
}

fn tree(depth: u32, seed: f64) -> Box<dyn Node> {
    match depth {
        0 => Box::new(Leaf(seed)),
        _ => Box::new(Pair(tree(depth - 1, seed + 1.0), tree(depth - 1, seed * 0.5))),
    }
}

#[inline(never)]
fn count_words(seed: u64) -> usize {
    let text: String = (0..5000).map(|i| format!("w{:x} ", (i * seed) % 997)).collect();
    let mut counts = HashMap::new();
    for word in text.split_whitespace() {
        *counts.entry(word.to_uppercase()).or_insert(0) += 1;
    }
    let mut rows: Vec<_> = counts.into_iter().collect();
    rows.sort();
    rows.into_iter().collect::<BTreeMap<_, _>>().len()
}

// A frame of several pages is probed in a loop, which has unwind rules of its own.
#[inline(never)]
fn large_frame(seed: u64) -> u8 {
    std::hint::black_box([seed as u8; 40000])[seed as usize % 40000]
}

fn round(seed: u64) -> String {
    let caught = std::panic::catch_unwind(|| assert!(seed == 0)).is_err();
    let value = tree(11, seed as f64).value();
    format!("{} {value} {} {caught}", count_words(seed), large_frame(seed))
}

fn main() {
    std::panic::set_hook(Box::new(|_| {}));
    let (sender, lines) = mpsc::sync_channel(4);
    let (began, seed) = (Instant::now(), Arc::new(Mutex::new(0)));
    for _ in 0..2 {
        let (sender, seed) = (sender.clone(), seed.clone());
        std::thread::spawn(move || {
            while began.elapsed() < Duration::from_secs(1) {
                let next = seed.lock().map(|mut seed| (*seed += 1, *seed).1).unwrap();
                sender.send(round(next)).unwrap();
            }
        });
    }
    drop(sender);
    let mut file = std::fs::File::create("/dev/null").unwrap();
    for line in lines {
        writeln!(file, "{line} {}", round(line.len() as u64)).unwrap();
    }
}
