// Writes each of the runtime's profiles into the current folder, as text and as pprof.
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
var lock sync.Mutex

//go:noinline
func hold() {
	for i := 0; i < 16; i++ {
		kept = append(kept, make([]byte, 1<<20))
	}
}

func parked(started *sync.WaitGroup) {
	started.Done()
	select {}
}

func fight(done *sync.WaitGroup) {
	for i := 0; i < 5; i++ {
		lock.Lock()
		time.Sleep(2 * time.Millisecond)
		lock.Unlock()
	}
	done.Done()
}

func main() {
	var group sync.WaitGroup
	runtime.MemProfileRate = 4096
	runtime.SetBlockProfileRate(1)
	runtime.SetMutexProfileFraction(1)
	hold()
	group.Add(7)
	pprof.Do(context.Background(), pprof.Labels("role", `a "b"`), func(context.Context) {
		for i := 0; i < 5; i++ {
			go parked(&group)
		}
	})
	go fight(&group)
	go fight(&group)
	group.Wait()
	runtime.GC()
	runtime.GC()
	for _, name := range []string{"heap", "goroutine", "block", "mutex"} {
		for debug, suffix := range []string{".pprof", ".txt", ".dump"} {
			file, _ := os.Create(name + suffix)
			pprof.Lookup(name).WriteTo(file, debug)
			file.Close()
		}
	}
}
