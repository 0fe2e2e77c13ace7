// Touches and keeps a MiB after another in hoard, until it is killed.
package main

import "time"

var kept [][]byte

//go:noinline
func hoard() {
	block := make([]byte, 1<<20)
	for i := 0; i < len(block); i += 4096 {
		block[i] = 1
	}
	kept = append(kept, block)
}

func main() {
	for {
		hoard()
		time.Sleep(5 * time.Millisecond)
	}
}
