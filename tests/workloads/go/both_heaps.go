// Keeps 16 MiB in C and 32 MiB in Go. It waits first, as a child's sampling starts a moment late.
package main

/*
#include <stdlib.h>

void *volatile block;

__attribute__((noinline)) static void keep_in_c(void)
{
    for (int i = 0; i < 16; i++)
        block = malloc(1 << 20);
}
*/
import "C"

import (
	"runtime"
	"time"
)

var kept [8192]*[4096]byte

//go:noinline
func keepInGo() {
	for i := range kept {
		kept[i] = new([4096]byte)
	}
}

func main() {
	for end := time.Now().Add(2 * time.Second); runtime.MemProfileRate == 0 && time.Now().Before(end); {
		time.Sleep(10 * time.Millisecond)
	}
	time.Sleep(50 * time.Millisecond)
	C.keep_in_c()
	keepInGo()
}
