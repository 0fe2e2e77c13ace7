// busy MODE [ARGUMENT]: loads for the cost of Go's own profiles, and for their accuracy.
//
//	trees          builds binary trees, as fast as Go can allocate
//	contend        four goroutines take turns at one mutex
//	buckets TIME N allocates from N stacks, and then from one for that long
//	compare FILE   allocates in many ways, and writes runtime/pprof's heap profile
//	hold           keeps 32 MiB, prints a line, and goes on allocating and printing both rates
//
// With UNDER_PPROF set, the first two write runtime/pprof's CPU, heap and mutex profiles.
package main

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"runtime/pprof"
	"sort"
	"strconv"
	"strings"
	"sync"
	"time"
)

type tree struct{ left, right *tree }

var (
	kept []interface{}
	sink []byte
)

func grow(depth int) *tree {
	if depth == 0 {
		return &tree{}
	}
	return &tree{grow(depth - 1), grow(depth - 1)}
}

func trees() {
	kept = append(kept, grow(19))
	for i := 0; i < 1000; i++ {
		grow(14)
	}
}

func contend() {
	var mutex sync.Mutex
	var all sync.WaitGroup
	counts := map[int]int{}
	for worker := 0; worker < 4; worker++ {
		all.Add(1)
		go func() {
			defer all.Done()
			for i := 0; i < 800000; i++ {
				mutex.Lock()
				for j := 0; j < 20; j++ {
					counts[j] += i
				}
				mutex.Unlock()
			}
		}()
	}
	all.Wait()
}

//go:noinline
func branch(path, depth int) {
	if depth == 0 {
		sink = make([]byte, 64)
	} else if path&1 == 0 {
		branch(path>>1, depth-1)
	} else {
		branch(path>>1, depth-1)
	}
}

func buckets(length time.Duration, count int) {
	runtime.MemProfileRate = 1
	for path := 0; path < count; path++ {
		branch(path, 14)
	}
	fmt.Println("ready")
	for end := time.Now().Add(length); time.Now().Before(end); time.Sleep(time.Millisecond) {
		branch(0, 14)
	}
}

func inner(size int) []byte { return make([]byte, size) }

func outer(size int) []byte { return inner(size) }

//go:noinline
func various() {
	words := map[string]int{}
	for i := 1; i < 3000; i++ {
		text := fmt.Sprint("word ", i*i)
		words[strings.ToUpper(text)] = i
		if sink = outer(i * 17); i%7 == 0 {
			kept = append(kept, sink, regexp.MustCompile(text+"(a|b)*"))
		}
	}
	keys := []string{}
	for key := range words {
		keys = append(keys, key)
	}
	sort.Strings(keys)
	kept = append(kept, keys, grow(6))
}

//go:noinline
func hold() {
	for i := 0; i < 8192; i++ {
		kept = append(kept, make([]byte, 4096))
	}
}

//go:noinline
func goOn() {
	for {
		fmt.Println(runtime.MemProfileRate, runtime.SetMutexProfileFraction(-1))
		for i := 0; i < 10; i++ {
			sink = make([]byte, 1<<20)
			time.Sleep(10 * time.Millisecond)
		}
	}
}

func write(profile, path string) {
	file, err := os.Create(path)
	if err != nil || pprof.Lookup(profile).WriteTo(file, 0) != nil {
		os.Exit(1)
	}
}

func measured(work func()) {
	if os.Getenv("UNDER_PPROF") != "" {
		runtime.MemProfileRate = 512 << 10
		runtime.SetMutexProfileFraction(1)
		file, err := os.Create("cpu.pprof")
		if err != nil || pprof.StartCPUProfile(file) != nil {
			os.Exit(1)
		}
		defer write("heap", "heap.pprof")
		defer write("mutex", "mutex.pprof")
		defer pprof.StopCPUProfile()
	}
	work()
}

func main() {
	if os.Args[1] != "compare" {
		runtime.MemProfileRate = 0 // as in a program that does not link runtime/pprof
	}
	switch os.Args[1] {
	case "trees":
		measured(trees)
	case "contend":
		measured(contend)
	case "buckets":
		length, _ := time.ParseDuration(os.Args[2])
		count, _ := strconv.Atoi(os.Args[3])
		buckets(length, count)
	case "compare":
		various()
		runtime.GC()
		write("heap", os.Args[2])
	case "hold":
		hold()
		goOn()
	}
}
