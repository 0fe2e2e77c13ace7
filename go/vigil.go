// Package vigil lets a Go program profile itself with Vigil, and mark its phases.
//
//	func main() {
//		defer vigil.Start().Stop()
//		vigil.Phase("load")
//		load()
//		vigil.Phase("link")
//		link()
//	}
//
// The recorder is a process of its own, so the files are written however the program ends. Where
// there is none, as on other systems than Linux, every call does nothing. All are safe for
// concurrent use.
package vigil

import (
	"flag"
	"fmt"
	"os"
	"runtime"
	"sync"
	"time"
)

// A Session is a recording that Start began or joined.
type Session struct {
	recorder *recorder
}

var state struct {
	sync.Mutex
	recorder   *recorder
	nextSearch time.Time
	collects   bool
	inPhase    bool
	statistics runtime.MemStats
	flags      *flag.FlagSet
	folder     string
}

var kinds = []struct {
	flag, option, usage string
	wanted              bool
}{
	{flag: "cpuprof", option: "--cpu", usage: "profile CPU time"},
	{flag: "memprof", option: "--heap", usage: "profile the heap"},
	{flag: "wallprof", option: "--wall", usage: "profile wall time"},
	{flag: "gpuprof", option: "--gpu", usage: "profile CUDA and OpenCL work"},
}

// Flags adds -cpuprof, -memprof, -wallprof, -gpuprof and -profdir to a set. Start, which must come
// after the set is parsed, then records the profiles that they name, or nothing if they name none.
func Flags(set *flag.FlagSet) {
	state.Lock()
	defer state.Unlock()
	state.flags = set
	for i := range kinds {
		set.BoolVar(&kinds[i].wanted, kinds[i].flag, false, kinds[i].usage)
	}
	set.StringVar(&state.folder, "profdir", "", "write profiles to `folder`")
}

// Start begins to record, with the options of `vigil run`. By default it records CPU time, wall
// time and the heap into a new folder in vigil-out. Under `vigil run` it joins that recording
// instead. If it cannot record, it says why on standard error, and the program runs on.
//
// GPU work can be traced only from a program's start. With --gpu, Start therefore executes the
// program again under `vigil run`, and whatever came before the call happens twice.
func Start(options ...string) *Session {
	state.Lock()
	defer state.Unlock()
	if state.recorder == nil {
		state.recorder = join(true)
	} else if state.recorder.isOwn {
		return &Session{}
	}
	if options, wanted := withFlags(options); wanted && state.recorder == nil {
		var err error
		if state.recorder, err = launch(options); err != nil {
			fmt.Fprintf(os.Stderr, "vigil: not profiling: %v\n", err)
		}
	}
	return &Session{state.recorder}
}

func withFlags(given []string) (options []string, wanted bool) {
	if state.flags == nil {
		return given, true
	}
	if !state.flags.Parsed() {
		fmt.Fprintln(os.Stderr, "vigil: not profiling: call Start after the flags are parsed")
	}
	options = append(options, given...)
	for _, kind := range kinds {
		if kind.wanted {
			options, wanted = append(options, kind.option), true
		}
	}
	if state.folder != "" {
		options = append(options, "-o", state.folder)
	}
	return options, wanted
}

// Stop ends the phase. If Start began the recording, it also ends that and waits for the files.
// Further calls do nothing.
func (session *Session) Stop() {
	state.Lock()
	defer state.Unlock()
	if session == nil || session.recorder == nil || session.recorder != state.recorder {
		return
	}
	mark("")
	if session.recorder.isOwn {
		session.recorder.stop()
		state.recorder = nil
	}
	session.recorder = nil
}

// Phase ends the current phase and begins the next; an empty name begins none. Each gets its own
// profiles and a benchmark line. While the heap is recorded, it stops the world for a moment, as
// runtime.ReadMemStats does, so that the counts of allocations are exact.
//
// It needs no Start under `vigil run` or `vigil attach`.
func Phase(name string) {
	state.Lock()
	defer state.Unlock()
	if state.recorder == nil && time.Now().After(state.nextSearch) {
		// Only `vigil attach` can come later than the program.
		state.recorder = join(state.nextSearch.IsZero())
		state.nextSearch = time.Now().Add(time.Second)
	}
	if state.recorder != nil {
		mark(name)
	}
}

// CollectBetweenPhases has each marker run a collection, so that a phase's heap profile holds just
// what is live at its end. The collection's time is no part of either phase.
func CollectBetweenPhases(collects bool) {
	state.Lock()
	defer state.Unlock()
	state.collects = collects
}

func now() (at moment) {
	if state.recorder.hasHeap {
		runtime.ReadMemStats(&state.statistics)
		at.objects, at.bytes = state.statistics.Mallocs, state.statistics.TotalAlloc
	}
	at.time = monotonicTime()
	return at
}

func mark(name string) {
	recorder := state.recorder
	if state.collects && recorder.hasHeap {
		end := now()
		recorder.sync() // It sees the heap at its height, and then as the collection leaves it.
		if state.inPhase {
			runtime.GC()
			recorder.sync()
			recorder.mark(end, "")
		}
	}
	recorder.mark(now(), name)
	state.inPhase = name != ""
	if recorder.isLost {
		recorder.close()
		state.recorder = nil
	}
}

// A moment has the allocations since the program's start, or zeros.
type moment struct {
	time           int64
	objects, bytes uint64
}
