// waits MODE: goroutines whose times are known. Functions print how long they took, as
// "NAME NANOSECONDS", so that tests hold on a busy machine.
package main

import (
	"fmt"
	"math/rand"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"runtime/pprof"
	"strconv"
	"sync"
	"syscall"
	"time"
	"unsafe"
)

const step = 300 * time.Millisecond

var (
	sink  uint64
	kept  []byte
	modes = map[string]func(){
		"kinds": kinds, "siblings": siblings, "crowd": crowd, "churn": churn, "moving": moving,
		"racing": racing, "dabblers": dabblers,
		"signals": signals, "pprof": profiled, "phases": phases, "serve": serve,
		"preempted": preempted, "finalizer": finalizer, "collections": collections,
	}
)

func timed(name string, work func()) {
	began := time.Now()
	work()
	fmt.Println(name, time.Since(began).Nanoseconds())
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func threadTime() time.Duration {
	const threadClock = 3
	var now syscall.Timespec

	syscall.RawSyscall(syscall.SYS_CLOCK_GETTIME, threadClock, uintptr(unsafe.Pointer(&now)), 0)
	return time.Duration(now.Nano())
}

//go:noinline
func spin(rounds int) {
	value := sink
	for i := 0; i < rounds; i++ {
		value = value*5 + 1
	}
	sink = value
}

// The goroutine has the thread to itself, so the thread's clock is its own.
func burn(amount time.Duration) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	for end := threadTime() + amount; threadTime() < end; {
		spin(200000)
	}
}

//go:noinline
func compute() { burn(step) }

// The two naps park at the same stack pointer and PC.
//
//go:noinline
func nap() { time.Sleep(step) }

//go:noinline
func napAgain() { time.Sleep(step) }

//go:noinline
func receive() { <-time.After(step) }

//go:noinline
func choose() {
	select {
	case <-time.After(step):
	case <-time.After(time.Hour):
	}
}

//go:noinline
func lock() {
	var mutex sync.Mutex

	mutex.Lock()
	time.AfterFunc(step, mutex.Unlock)
	mutex.Lock()
}

//go:noinline
func network() {
	listener, err := net.Listen("unix", "@waits-"+strconv.Itoa(os.Getpid()))
	check(err)
	time.AfterFunc(step, func() { listener.Close() })
	listener.Accept()
}

//go:noinline
func systemCall() {
	var ends [2]int

	check(syscall.Pipe(ends[:]))
	time.AfterFunc(step, func() { syscall.Close(ends[1]) })
	syscall.Read(ends[0], make([]byte, 1))
}

//go:noinline
func child() { check(exec.Command("sleep", "0.3").Run()) }

func kinds() {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGUSR1)
	runtime.GC()
	timed("compute", compute)
	timed("nap", nap)
	timed("napAgain", napAgain)
	timed("receive", receive)
	timed("choose", choose)
	timed("lock", lock)
	timed("network", network)
	timed("systemCall", systemCall)
	timed("child", child)
}

// It prints its id with its CPU time, much of which is spent on the system stack.
func sibling(amount time.Duration, done *sync.WaitGroup) {
	var id int

	header := make([]byte, 64)
	fmt.Sscanf(string(header[:runtime.Stack(header, false)]), "goroutine %d", &id)
	runtime.LockOSThread()
	for end := threadTime() + amount; threadTime() < end; {
		for i := 0; i < 1000; i++ {
			sink += uint64(time.Now().UnixNano())
		}
	}
	runtime.UnlockOSThread()
	fmt.Println(id, amount.Nanoseconds())
	done.Done()
}

func siblings() {
	var done sync.WaitGroup

	runtime.GOMAXPROCS(1)
	for i := 1; i <= 3; i++ {
		done.Add(1)
		go sibling(time.Duration(i)*step/2, &done)
	}
	done.Wait()
}

func parked(forever chan int) { <-forever }

// crowd COUNT DURATION
func crowd() {
	count, _ := strconv.Atoi(os.Args[2])
	duration, _ := time.ParseDuration(os.Args[3])
	forever := make(chan int)

	for i := 0; i < count; i++ {
		go parked(forever)
	}
	timed("parked", func() { time.Sleep(duration) })
}

func dabble(done *sync.WaitGroup) {
	burn(2500 * time.Microsecond)
	done.Done()
	select {}
}

// Each works for less than a sampling period, and then waits.
func dabblers() {
	var done sync.WaitGroup

	for i := 0; i < 40; i++ {
		done.Add(1)
		go dabble(&done)
	}
	done.Wait()
	time.Sleep(60 * time.Millisecond)
}

func brief(done *sync.WaitGroup) {
	runtime.Gosched()
	done.Done()
}

// churn THOUSANDS
func churn() {
	var done sync.WaitGroup

	for rounds, _ := strconv.Atoi(os.Args[2]); rounds > 0; rounds-- {
		done.Add(1000)
		for i := 0; i < 1000; i++ {
			go brief(&done)
		}
		done.Wait()
	}
}

var pause = func() { time.Sleep(time.Microsecond) }

// No true stack holds both left and right.
//
//go:noinline
func left(depth int) {
	if depth == 0 {
		pause()
	} else {
		left(depth - 1)
	}
}

//go:noinline
func right(depth int) {
	if depth == 0 {
		pause()
	} else {
		right(depth - 1)
	}
}

func mover() {
	for depth := 0; ; depth = (depth + 37) % 900 {
		left(depth)
		right(depth)
	}
}

// Each collection shrinks the stacks, which then grow again.
func moving() {
	for i := 0; i < 16; i++ {
		go mover()
	}
	for began := time.Now(); time.Since(began) < 3*step; {
		runtime.GC()
	}
}

// It parks at one depth again and again, with another stack below.
func racer(depth int) {
	for {
		left(depth)
		right(depth)
	}
}

func racing() {
	runtime.GOMAXPROCS(1)
	pause = runtime.Gosched
	for _, depth := range []int{4, 30, 300, 700} {
		go racer(depth)
	}
	time.Sleep(3 * step)
}

// Only a signal can preempt it.
func endless() {
	for {
	}
}

func signals() {
	caught := make(chan os.Signal, 1)

	runtime.GOMAXPROCS(1)
	signal.Notify(caught, syscall.SIGUSR1)
	go endless()
	for i := 0; i < 3; i++ { // Each collection takes dozens of preemptions.
		runtime.GC()
		check(syscall.Kill(os.Getpid(), syscall.SIGUSR1))
		<-caught
	}
	status, err := exec.Command("grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status").Output()
	check(err)
	fmt.Print(string(status))
}

// Each collection must preempt the other goroutine, and waits for ever if a signal is lost.
func collections() {
	runtime.GOMAXPROCS(2)
	go endless()
	for began := time.Now(); time.Since(began) < 5*step; {
		runtime.GC()
	}
}

//go:noinline
func framed(value uint64) uint64 {
	var words [8]uint64

	words[value%8] = value
	return words[value/8%8] + 1
}

// It makes and drops a frame all the time, and has no other point at which to be preempted.
func restless() {
	for value := uint64(0); ; {
		value = framed(value)
	}
}

func preempted() {
	runtime.GOMAXPROCS(1)
	for i := 0; i < 3; i++ {
		go restless()
	}
	time.Sleep(3 * step)
}

func finalizer() {
	done := make(chan int)

	runtime.SetFinalizer(new([64]int), func(*[64]int) {
		timed("nap", nap)
		close(done)
	})
	runtime.GC()
	<-done
	napAgain()
}

//go:noinline
func heavy(unit int) { spin(6 * unit) }

//go:noinline
func medium(unit int) { spin(3 * unit) }

//go:noinline
func light(unit int) { spin(unit) }

// pprof FILE
func profiled() {
	file, err := os.Create(os.Args[2])
	check(err)
	check(pprof.StartCPUProfile(file))
	runtime.LockOSThread()
	for end := threadTime() + 3*time.Second; threadTime() < end; {
		// Equal rounds can keep step with runtime/pprof's fixed period.
		unit := 200000 + rand.Intn(1000000)
		heavy(unit)
		medium(unit)
		light(unit)
	}
	pprof.StopCPUProfile()
}

func phase(name string) {
	if os.Getenv("VIGIL_SESSION") != "" {
		exec.Command("vigil", "phase", name).Run()
	}
}

func phases() {
	phase("load")
	kept = make([]byte, 64<<20)
	for i := 0; i < len(kept); i += 4096 {
		kept[i] = 1
	}
	compute()
	phase("rest")
	timed("nap", nap)
	phase("")
}

func serve() {
	go parked(make(chan int))
	fmt.Println("ready")
	for {
		burn(20 * time.Millisecond)
		time.Sleep(20 * time.Millisecond)
	}
}

func main() {
	timed("main", modes[os.Args[1]])
	syscall.Exit(0)
}
