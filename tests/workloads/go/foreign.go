// With stacks.go: adds the mode "cgo", which spends its time in C.
package main

/*
static __attribute__((noinline)) unsigned long c_spin(unsigned long value)
{
	for (long i = 0; i < 300000000; i++)
		__asm__ volatile("" : "+r"(value));
	return value;
}

static __attribute__((noinline)) unsigned long c_work(unsigned long value)
{
	return c_spin(value) + 1;
}
*/
import "C"

//go:noinline
func foreign() {
	sink = uint64(C.c_work(C.ulong(sink)))
}

func init() {
	modes["cgo"] = foreign
}
