// rights print|setgid: prints its effective user and group. With setgid it first changes the group,
// which the runtime does by a signal to each of its threads.
package main

import (
	"fmt"
	"os"
	"syscall"
)

func main() {
	if os.Args[1] == "setgid" && syscall.Setgid(12345) != nil {
		os.Exit(1)
	}
	fmt.Println(os.Geteuid(), os.Getegid())
}
