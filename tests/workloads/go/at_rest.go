// Leaves a little of everything that the runtime keeps, prints a line, and waits for its input to end.
package main

import (
	"context"
	"os"
	"runtime"
	"runtime/pprof"
	"sync"
	"time"
)

var kept [][]byte

func main() {
	var mutex sync.Mutex
	runtime.SetMutexProfileFraction(1)
	mutex.Lock()
	go func() { mutex.Lock(); mutex.Lock() }()
	go pprof.Do(context.Background(), pprof.Labels("tenant", "a", "route", "/b"), func(context.Context) {
		<-make(chan int)
	})
	time.Sleep(10 * time.Millisecond)
	mutex.Unlock()
	runtime.MemProfileRate = 1
	for size := 8; size < 1<<17; size *= 8 {
		kept = append(kept[:size%2], make([]byte, size))
		runtime.GC()
	}
	runtime.MemProfileRate = 1 << 20
	os.Stdout.WriteString("\n")
	os.Stdin.Read(make([]byte, 1))
}
