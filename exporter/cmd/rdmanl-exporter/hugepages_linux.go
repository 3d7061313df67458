package main

import "golang.org/x/sys/unix"

// disableHugePages stops the kernel from rounding each part of the heap up to 2 MB, which the
// cgroup is charged for and Go's memory limit does not count. A refusal only costs that memory.
func disableHugePages() { _ = unix.Prctl(unix.PR_SET_THP_DISABLE, 1, 0, 0, 0) }
