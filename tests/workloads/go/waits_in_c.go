// With waits.go: adds modes that work and wait in C, and in Go that C calls.
package main

/*
#include <pthread.h>
#include <time.h>
#include <unistd.h>

extern void calledBack(void);

static __attribute__((noinline)) int c_sleep(void)
{
	struct timespec left = {0, 300000000};

	while (nanosleep(&left, &left) != 0)
		continue;
	return 1;
}

static __attribute__((noinline)) int c_burn(void)
{
	struct timespec began, now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &began);
	do {
		for (int i = 0; i < 300000; i++)
			__asm__ volatile("");
		clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	} while ((now.tv_sec - began.tv_sec) * 1000000000 + now.tv_nsec - began.tv_nsec < 300000000);
	return 1;
}

static void *c_thread(void *unused)
{
	return (char *)unused + c_sleep();
}

static int c_join(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, c_thread, NULL);
	return pthread_join(thread, NULL) + 1;
}

static int c_call_back(void)
{
	calledBack();
	return 1;
}
*/
import "C"

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

//export calledBack
func calledBack() { nap() }

//go:noinline
func sleepInC() { C.c_sleep() }

//go:noinline
func burnInC() { C.c_burn() }

//go:noinline
func joinInC() { C.c_join() }

//go:noinline
func callBack() { C.c_call_back() }

// Prints how many SIGURGs come during 300 ms in C.
func undisturbed() {
	caught := make(chan os.Signal, 1000)

	signal.Notify(caught, syscall.SIGURG)
	burnInC()
	fmt.Println("signals", len(caught))
}

func init() {
	modes["undisturbed"] = undisturbed
	modes["cgo"] = func() {
		timed("sleepInC", sleepInC)
		timed("burnInC", burnInC)
		timed("joinInC", joinInC)
		timed("callBack", callBack)
	}
}
