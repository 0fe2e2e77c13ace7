// parent PROGRAM...: runs each in turn.
package main

import (
	"os"
	"os/exec"
)

func main() {
	for _, program := range os.Args[1:] {
		child := exec.Command(program)
		child.Stdout, child.Stderr = os.Stdout, os.Stderr
		if child.Run() != nil {
			os.Exit(1)
		}
	}
}
