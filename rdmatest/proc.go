package rdmatest

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/rdmanl/rdmanl/internal/procfs"
)

// procFile returns a file of a process or thread, or "" if that has gone.
func procFile(pid int, name string) string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
	return string(text)
}

// findProcesses returns the processes that match.
func findProcesses(match func(pid int) bool) ([]int, error) {
	if foreign, err := procfs.IsForeign("/proc"); foreign || err != nil {
		return nil, fmt.Errorf("/proc does not show this PID namespace: %w", os.ErrNotExist)
	}
	pids, err := procfs.PIDs("/proc")
	return slices.DeleteFunc(pids, func(pid int) bool { return !match(pid) }), err
}

// namespaceOf returns the inode of the network namespace of a process or thread, or 0 if
// that has gone or is another user's.
func namespaceOf(pid int) uint64 {
	inode, _ := procfs.NamespaceAt(fmt.Sprintf("/proc/%d/ns/net", pid))
	return inode
}

// inodeOf is namespaceOf for a namespace that is open.
func inodeOf(ns *os.File) uint64 {
	inode, _ := procfs.NamespaceAt(fmt.Sprintf("/proc/self/fd/%d", ns.Fd()))
	return inode
}

// The states of sockets in /proc/net.
const (
	tcpListen      = "0A"
	udpUnconnected = "07"
)

// boundPorts returns the local ports of the sockets in one state, from a table such
// as "tcp" in the calling thread's network namespace.
func boundPorts(table, state string) (ports []uint16, err error) {
	text, err := os.ReadFile("/proc/thread-self/net/" + table)
	for line := range strings.Lines(string(text)) {
		// A row starts like "0: 00000000:4853 00000000:0000 0A".
		if fields := strings.Fields(line); len(fields) > 3 && fields[3] == state {
			_, hex, _ := strings.Cut(fields[1], ":")
			if port, err := strconv.ParseUint(hex, 16, 16); err == nil {
				ports = append(ports, uint16(port))
			}
		}
	}
	return ports, err
}

// hasOpen reports whether a process has a descriptor of the file at path.
func hasOpen(pid int, path string) bool {
	dir := fmt.Sprintf("/proc/%d/fd/", pid)
	entries, _ := os.ReadDir(dir) // it may have gone, or be another user's
	for _, entry := range entries {
		if target, _ := os.Readlink(dir + entry.Name()); target == path {
			return true
		}
	}
	return false
}

// isDying reports whether a process has been killed, is exiting or has gone.
func isDying(pid int) bool {
	const (
		// Fields of /proc/PID/stat, counted from the one after the command.
		flagsField, pendingField = 6, 28

		exitingFlag = 0x4    // PF_EXITING
		killPending = 1 << 8 // SIGKILL, to which the kernel turns every fatal signal
	)
	fields := procfs.Stat(fmt.Sprint("/proc/", pid))
	if len(fields) <= pendingField {
		return true
	}
	flags, _ := strconv.ParseUint(fields[flagsField], 10, 64)
	pending, _ := strconv.ParseUint(fields[pendingField], 10, 64)
	return flags&exitingFlag != 0 || pending&killPending != 0
}
