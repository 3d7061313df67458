package main

import (
	"net"

	"golang.org/x/sys/unix"
)

// disableHugePages turns off transparent huge pages. With them the kernel rounds each part of
// the heap up to 2 MB, which is much for a small heap. A cgroup is charged for the excess, but Go's
// memory limit does not count it. An error is ignored, because the exporter then only uses more memory.
func disableHugePages() { _ = unix.Prctl(unix.PR_SET_THP_DISABLE, 1, 0, 0, 0) }

// limitUnsent makes a write wait while the kernel holds that many bytes that it has not sent.
// Otherwise it takes megabytes for each client that does not read, and charges them to the
// cgroup. An error is ignored here too.
func limitUnsent(conn *net.TCPConn, bytes int) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, bytes) })
	}
}
