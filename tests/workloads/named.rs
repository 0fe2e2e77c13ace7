// named: stops at a breakpoint under an inlined method and a generic function.
mod shop {
    pub struct Till;

    impl Till {
        #[inline(always)]
        pub fn ring(&self) {
            unsafe { std::arch::asm!(".byte 0xcd, 3", "nop") }
        }
    }

    #[inline(never)]
    pub fn pay(amount: usize) -> usize {
        Till.ring();
        amount + 1
    }
}

fn main() {
    println!("{}", shop::pay(std::env::args().count()));
}
