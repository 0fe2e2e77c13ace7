// 2,000 goroutines that sleep for as long as the program lasts.
package main

import "time"

func parked() { time.Sleep(time.Hour) }

func main() {
	for i := 0; i < 2000; i++ {
		go parked()
	}
	time.Sleep(1500 * time.Millisecond)
}
