// phased ENDING [FLAG...]: a program that profiles itself with the Go package, in a module that
// replaces it. With OUT set it starts a recorder there; with flags, as they say.
//
//	phase    allocates          keeps    CPU time
//	keep     32 MiB of 4 KiB    all
//	churn    64 MiB of 1 KiB    nothing
//	burn                                 200 ms
//	brief    1,000 times 96 B            and prints the median cost of its markers in ns
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"runtime"
	"sort"
	"syscall"
	"time"
	"unsafe"

	"vigil"
)

var (
	kept    [8192]*[4096]byte
	garbage *[1024]byte
	small   *[96]byte
	sink    uint64
)

//go:noinline
func keep() {
	for i := range kept {
		kept[i] = new([4096]byte)
	}
}

//go:noinline
func churn() {
	for i := 0; i < 65536; i++ {
		garbage = new([1024]byte)
	}
	garbage = nil
}

func threadTime() time.Duration {
	const threadClock = 3
	var now syscall.Timespec
	syscall.RawSyscall(syscall.SYS_CLOCK_GETTIME, threadClock, uintptr(unsafe.Pointer(&now)), 0)
	return time.Duration(now.Nano())
}

//go:noinline
func burn() {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	for end := threadTime() + 200*time.Millisecond; threadTime() < end; {
		for i := uint64(0); i < 100000; i++ {
			sink = sink*31 + i
		}
	}
}

func brief() {
	costs := make([]int, 1000)
	for i := range costs {
		began := time.Now()
		vigil.Phase("brief")
		costs[i] = int(time.Since(began))
		small = new([96]byte)
	}
	vigil.Phase("")
	sort.Ints(costs)
	fmt.Println(costs[len(costs)/2])
}

func main() {
	if len(os.Args) > 2 {
		vigil.Flags(flag.CommandLine)
		flag.CommandLine.Parse(os.Args[2:])
		defer vigil.Start().Stop()
	} else if os.Getenv("OUT") != "" {
		defer vigil.Start("-o", os.Getenv("OUT")).Stop()
	}
	vigil.CollectBetweenPhases(true)
	vigil.Phase("keep")
	keep()
	vigil.Phase("churn")
	churn()
	vigil.Phase("burn")
	burn()
	vigil.CollectBetweenPhases(false)
	brief()
	if os.Args[1] == "fatal" {
		log.Fatal("fatal")
	}
}
