// stacks MODE: spends about 400 ms of CPU time in one kind of Go stack. Tests know the line
// numbers of mix and compute.
package main

import (
	"os"
	"runtime"
	"syscall"
	"time"
)

var (
	sink  uint64
	kept  []byte
	modes = map[string]func(){"compute": compute, "clock": clock, "allocate": allocate, "signal": signal, "deep": deep}
)

func mix(value uint64) uint64 {
	for i := uint64(0); i < 1000000; i++ { // 19
		value = value*5 + i
	}
	return value
}

//go:noinline
func compute() {
	sink = mix(sink) // 27
}

// Go calls the vDSO on the system stack.
//
//go:noinline
func clock() {
	for i := 0; i < 20000; i++ {
		sink += uint64(time.Now().UnixNano())
	}
}

// Large blocks are taken from the heap on the system stack.
//
//go:noinline
func allocate() {
	for i := 0; i < 100; i++ {
		kept = make([]byte, 40000)
	}
}

// The runtime handles the signal on its signal stack, and drops it.
//
//go:noinline
func signal() {
	for i, pid, tid := 0, syscall.Getpid(), syscall.Gettid(); i < 200; i++ {
		syscall.Tgkill(pid, tid, syscall.SIGWINCH)
	}
}

// More frames than the kernel lists.
//
//go:noinline
func deep() { descend(300) }

//go:noinline
func descend(depth int) {
	if depth > 1 {
		descend(depth - 1)
		return
	}
	for start := used(); used()-start < 400*time.Millisecond; {
		clock()
	}
	time.Sleep(150 * time.Millisecond) // The last samples need these frames from the living process.
}

func used() time.Duration {
	var usage syscall.Rusage

	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func main() {
	runtime.LockOSThread()
	for used() < 400*time.Millisecond {
		modes[os.Args[1]]()
	}
}
