// A program with runtime/pprof's labels.
//
//	function   label           has
//	serveA     tenant=a        150 ms of CPU time, in requests of half a millisecond
//	serveB     tenant=b        150 ms, likewise and in turn
//	between    none            75 ms, likewise
//	inherit    job=background  100 ms, in a goroutine that was started under the label
//	nap        and mood=idle   200 ms of sleep
package main

import (
	"context"
	"math/rand"
	"runtime"
	"runtime/pprof"
	"syscall"
	"time"
	"unsafe"
)

var sink uint64

func threadTime() time.Duration {
	const threadClock = 3
	var now syscall.Timespec
	syscall.RawSyscall(syscall.SYS_CLOCK_GETTIME, threadClock, uintptr(unsafe.Pointer(&now)), 0)
	return time.Duration(now.Nano())
}

func burn(amount time.Duration) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	for end := threadTime() + amount; threadTime() < end; {
		for i := uint64(0); i < 20000; i++ {
			sink = sink*31 + i
		}
	}
}

// Requests of one length could keep step with the sampling.
func about(mean time.Duration) time.Duration {
	return mean/2 + time.Duration(rand.Int63n(int64(mean)))
}

//go:noinline
func serveA(context.Context) { burn(about(500 * time.Microsecond)) }

//go:noinline
func serveB(context.Context) { burn(about(500 * time.Microsecond)) }

//go:noinline
func between() { burn(about(250 * time.Microsecond)) }

//go:noinline
func inherit(done chan bool) {
	burn(100 * time.Millisecond)
	close(done)
}

//go:noinline
func nap(context.Context) { time.Sleep(200 * time.Millisecond) }

func main() {
	plain := context.Background()
	for i := 0; i < 300; i++ {
		pprof.Do(plain, pprof.Labels("tenant", "a"), serveA)
		pprof.Do(plain, pprof.Labels("tenant", "b"), serveB)
		between()
	}
	pprof.Do(plain, pprof.Labels("job", "background"), func(labelled context.Context) {
		done := make(chan bool)
		go inherit(done)
		<-done
		many := []string{"mood", "idle"}
		for _, key := range "abcdefghij" {
			many = append(many, string(key), "x")
		}
		pprof.Do(labelled, pprof.Labels(many...), nap)
	})
}
