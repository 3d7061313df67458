package rdmatest

import (
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// isV6Only reports whether the socket with an inode refuses IPv4, or false if that cannot
// be learned. /proc/net does not say, and sock_diag needs a module, so this borrows the
// socket from its process.
func isV6Only(inode string) (v6Only bool) {
	name := "socket:[" + inode + "]"
	pids, _ := findProcesses(func(pid int) bool { return hasOpen(pid, name) })
	for _, pid := range pids {
		process, err := unix.PidfdOpen(pid, 0)
		if err != nil {
			continue
		}
		for _, theirs := range descriptors(pid, func(target string) bool { return target == name }) {
			if fd, err := unix.PidfdGetfd(process, theirs, 0); err == nil {
				on, _ := unix.GetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY)
				v6Only = v6Only || on == 1
				unix.Close(fd)
			}
		}
		unix.Close(process)
	}
	return v6Only
}

// holdsNamespace reports whether this process has a socket of a network namespace.
func holdsNamespace(id uint64) bool {
	for _, fd := range descriptors(os.Getpid(), func(target string) bool { return strings.HasPrefix(target, "socket:") }) {
		if ns, err := unix.IoctlRetInt(fd, unix.SIOCGSKNS); err == nil {
			var stat unix.Stat_t
			err = unix.Fstat(ns, &stat)
			if unix.Close(ns); err == nil && stat.Ino == id {
				return true
			}
		}
	}
	return false
}
