use std::collections::BTreeMap;

fn main() {
    let text = std::fs::read_to_string("words.txt").unwrap();
    let mut counts = BTreeMap::new();
    for word in text.split_whitespace() {
        *counts.entry(word).or_insert(0) += 1;
    }
    println!("{:?}", counts);
}
