package rdmatest

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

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

// A socket is a row of a table in /proc/net.
type socket struct {
	addr  netip.Addr // the local one
	inode string
}

// boundSockets returns the sockets in one state and on one local port, from a table such
// as "tcp" in the calling thread's network namespace.
func boundSockets(table, state string, port uint16) (sockets []socket, err error) {
	const localField, stateField, inodeField = 1, 3, 9
	text, err := os.ReadFile("/proc/thread-self/net/" + table)
	for line := range strings.Lines(string(text)) {
		// A row starts like "0: 0100007F:4853 00000000:0000 0A".
		fields := strings.Fields(line)
		if len(fields) <= inodeField || fields[stateField] != state {
			continue
		}
		if words, ok := strings.CutSuffix(fields[localField], fmt.Sprintf(":%04X", port)); ok {
			raw, _ := hex.DecodeString(words)
			for i := 0; i+4 <= len(raw); i += 4 { // each word was printed as a number
				binary.NativeEndian.PutUint32(raw[i:], binary.BigEndian.Uint32(raw[i:]))
			}
			addr, _ := netip.AddrFromSlice(raw)
			sockets = append(sockets, socket{addr.Unmap(), fields[inodeField]})
		}
	}
	return sockets, err
}

// descriptors returns the descriptors of a process whose links in /proc match.
func descriptors(pid int, match func(target string) bool) (fds []int) {
	dir := fmt.Sprintf("/proc/%d/fd/", pid)
	entries, _ := os.ReadDir(dir) // it may have gone, or be another user's
	for _, entry := range entries {
		if target, _ := os.Readlink(dir + entry.Name()); match(target) {
			fd, _ := strconv.Atoi(entry.Name())
			fds = append(fds, fd)
		}
	}
	return fds
}

// hasOpen reports whether a process has a descriptor of the file at path.
func hasOpen(pid int, path string) bool {
	return len(descriptors(pid, func(target string) bool { return target == path })) > 0
}

// isDying reports whether a process has been killed, is exiting or has gone.
func isDying(pid int) bool {
	const (
		// Fields of /proc/PID/stat, counted from the one after the command.
		flagsField, pendingField = 6, 28

		exitingFlag = 0x4    // PF_EXITING
		killPending = 1 << 8 // SIGKILL, to which the kernel turns every fatal signal
	)
	process := fmt.Sprint("/proc/", pid)
	if procfs.WasKilled(process) {
		return true
	}
	fields := procfs.Stat(process)
	if len(fields) <= pendingField {
		return true
	}
	flags, _ := strconv.ParseUint(fields[flagsField], 10, 64)
	pending, _ := strconv.ParseUint(fields[pendingField], 10, 64)
	return flags&exitingFlag != 0 || pending&killPending != 0
}

// isAlive reports whether a child process has neither ended nor begun to.
func isAlive(p *os.Process) bool {
	if isDying(p.Pid) && procFile(p.Pid, "stat") != "" { // without /proc, every process seems to have gone
		return false
	}
	return p.Signal(syscall.Signal(0)) == nil
}

// inGroup matches the other processes of a process group, unless they have ended.
func inGroup(group int) func(pid int) bool {
	const stateField, groupField = 0, 2
	return func(pid int) bool {
		fields := procfs.Stat(fmt.Sprint("/proc/", pid))
		return pid != os.Getpid() && len(fields) > groupField && fields[groupField] == strconv.Itoa(group) && fields[stateField] != "Z"
	}
}

// killProcesses kills the processes that match, however they were started, and waits
// for those that are children of this one.
func killProcesses(match func(pid int) bool) error {
	return pollUntil("processes to end", waitLimit, func() (bool, error) {
		pids, err := findProcesses(match)
		for _, pid := range pids {
			err = errors.Join(err, killAndReap(pid, match))
		}
		return len(pids) == 0, err // look again, because one may have forked
	})
}

// exitStatus is that of a shell, or -1 if state is nil.
func exitStatus(state *os.ProcessState) int {
	if state == nil {
		return -1
	}
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal())
	}
	return state.ExitCode()
}

// An order tells the reaper of one thing that a dead test binary would leave behind.
type order struct {
	ProcessGroup int    // to kill
	Mark         string // kill the processes that have it in their environment
	Host         bool   // kill the processes in ns
	NetdevGroup  uint32 // to delete from ns, which removes their RDMA devices too

	ns *os.File
}
