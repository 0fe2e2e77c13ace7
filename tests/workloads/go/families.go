// Parks 1,000 goroutines in worker and 300 in watcher, while one goroutine burns 400 ms of CPU
// time in light and the main one 400 ms.
package main

import (
	"runtime"
	"syscall"
	"time"
	"unsafe"
)

var sink int

func threadTime() time.Duration {
	const threadClock = 3
	var now syscall.Timespec
	syscall.RawSyscall(syscall.SYS_CLOCK_GETTIME, threadClock, uintptr(unsafe.Pointer(&now)), 0)
	return time.Duration(now.Nano())
}

func burn(length time.Duration) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	for end := threadTime() + length; threadTime() < end; {
		for i := 0; i < 100000; i++ {
			sink += i
		}
	}
}

func worker() { select {} }

func watcher() { select {} }

var done = make(chan bool)

func light() {
	burn(400 * time.Millisecond)
	done <- true
}

func main() {
	for i := 0; i < 1000; i++ {
		go worker()
	}
	for i := 0; i < 300; i++ {
		go watcher()
	}
	go light()
	burn(400 * time.Millisecond)
	<-done
}
