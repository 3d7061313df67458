//go:build !linux

package main

import (
	"fmt"
	"os"
)

func main() {
	fmt.Fprintln(os.Stderr, "rdmavm: needs a Linux host")
	os.Exit(125)
}
