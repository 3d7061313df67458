package main

import (
	"os"
	"strconv"
	"syscall"
)

// closeInheritedOnExec keeps a child from getting the descriptors that the caller left open
// beside the standard three, such as a lock or another pipe. Package exec passes those on.
func closeInheritedOnExec() {
	open, err := os.ReadDir("/proc/self/fd")
	for _, entry := range open {
		if fd, _ := strconv.Atoi(entry.Name()); fd > 2 {
			syscall.CloseOnExec(fd)
		}
	}
	// Without procfs, try each number that select(2) allows, which covers what shells use.
	for fd := 3; err != nil && fd < 1024; fd++ {
		syscall.CloseOnExec(fd)
	}
}
