package main

import "golang.org/x/sys/unix"

// disableHugePages turns off transparent huge pages. With them the kernel rounds each part of
// the heap up to 2 MB. The cgroup is charged for the excess, but Go's memory limit does not
// count it. An error is ignored, because the exporter then only uses more memory.
func disableHugePages() { _ = unix.Prctl(unix.PR_SET_THP_DISABLE, 1, 0, 0, 0) }
