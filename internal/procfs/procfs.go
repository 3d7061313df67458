// Package procfs reads /proc. It finds the process that a thread belongs to, with its
// user, container and job, and it finds the host's network namespaces.
//
// A process is absent only when the kernel says that it has exited, or hides it
// from the caller. Every other failure is an error that names the file.
package procfs

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/rdmanl/rdmanl/internal/errs"
)

// A Process is what /proc/PID says about a process.
type Process struct {
	PID     int     // Tgid in status
	UID     *uint32 // the first Uid in status, which is the real one
	Command string  // comm
	State   State   // of the main thread, or of another once that has exited
	Cgroup  string  // one of the paths in cgroup: the job's, or else the container's
	// ContainerID, PodUID and JobID are empty unless a path in cgroup shows them.
	ContainerID, PodUID, JobID string
}

// A Reader looks up threads, and remembers each answer. Thread IDs are reused, so
// it should not outlive one task. It is safe for concurrent use.
type Reader struct {
	root    func() (string, error)
	threads memo[uint32, *Process]
	limits  memo[int, Limit]
}

// A memo remembers what was read about each task.
type memo[K comparable, V any] struct{ answers sync.Map }

type answer[V any] struct {
	value V
	err   error
}

// get calls read unless it has an answer. A task that is absent is no error.
func (m *memo[K, V]) get(task K, read func() (V, error)) (V, error) {
	known, ok := m.answers.Load(task)
	if !ok {
		value, err := read()
		known, _ = m.answers.LoadOrStore(task, answer[V]{value, unlessAbsent(err)})
	}
	return known.(answer[V]).value, known.(answer[V]).err
}

// NewReader returns a Reader for the procfs at root.
//
// Netlink gives thread IDs as the caller's PID namespace numbers them. In the
// procfs of another namespace they name other processes, so the Reader then uses
// /proc instead. If that is another namespace's too, or if root does not exist,
// each lookup fails with [errs.ErrHidden].
func NewReader(root string) *Reader {
	hidden := func(why string) (string, error) {
		return "", errs.New(errs.ErrHidden, "the processes have no names, users, containers or jobs, because %s %s; mount procfs there, or give its path", errs.Printable(root), why)
	}
	return &Reader{root: sync.OnceValues(func() (string, error) {
		if _, err := os.Stat(root + "/."); err != nil && unlessAbsent(err) == nil {
			return hidden("is no directory")
		}
		for _, root := range []string{root, "/proc"} {
			switch foreign, err := IsForeign(root); {
			case err != nil:
				return "", err
			case !foreign:
				return root, nil
			}
		}
		return hidden("shows another PID namespace")
	})}
}

// IsForeign reports whether root is the procfs of another PID namespace. There
// the caller has several PIDs, or the link "self" leads nowhere.
func IsForeign(root string) (bool, error) {
	if _, err := os.Lstat(root + "/self"); err != nil {
		return false, unlessAbsent(err)
	}
	status, err := os.ReadFile(root + "/self/status")
	if err != nil {
		return true, unlessAbsent(err)
	}
	return len(strings.Fields(statusField(status, "NSpid"))) > 1, nil
}

// PIDs returns the processes that the procfs at root shows.
func PIDs(root string) (pids []int, _ error) {
	entries, err := os.ReadDir(root)
	for _, entry := range entries {
		if pid, err := strconv.ParseUint(entry.Name(), 10, 31); err == nil {
			pids = append(pids, int(pid))
		}
	}
	return pids, err
}

// Stat returns the fields of a process's stat file from the third on, or nil if it cannot be
// read. The second is the command in brackets, which can hold spaces and brackets itself.
func Stat(process string) []string {
	stat, _ := os.ReadFile(process + "/stat")
	return strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
}

// WasKilled reports whether a process has been sent SIGKILL. That stays among its shared pending
// signals until it is reaped, whereas each thread's own copy goes just before the thread exits.
func WasKilled(process string) bool {
	const sigkill = 1 << 8
	status, _ := os.ReadFile(process + "/status")
	mask := statusField(status, "ShdPnd")
	first, _ := strconv.ParseUint(mask[max(len(mask)-4, 0):], 16, 16)
	return first&sigkill != 0
}

// unlessAbsent returns nil for the errors by which procfs says that it shows no
// such task. Beside a missing path, these are ESRCH for a task that was reaped
// after the lookup (proc_single_show), and EPERM for one that hidepid=1 hides
// (proc_pid_permission).
func unlessAbsent(err error) error {
	for _, errno := range []error{syscall.ENOENT, syscall.ENOTDIR, syscall.ESRCH, syscall.EPERM} {
		if errors.Is(err, errno) {
			return nil
		}
	}
	return err
}

// statusField returns a field of /proc/PID/status other than the first. The
// process's name cannot mislead it: that is first, and its newlines are escaped.
func statusField(status []byte, name string) string {
	_, rest, _ := strings.Cut(string(status), "\n"+name+":")
	value, _, _ := strings.Cut(rest, "\n")
	return strings.TrimSpace(value)
}

// Process returns a thread's process, or nil if procfs does not show the thread.
// [ThreadExists] then tells whether it has exited or is hidden.
func (r *Reader) Process(thread uint32) (*Process, error) {
	root, err := r.root()
	if err != nil {
		return nil, err
	}
	return r.threads.get(thread, func() (*Process, error) { return readProcess(root, thread) })
}

func readProcess(root string, thread uint32) (*Process, error) {
	statusPath := fmt.Sprintf("%s/%d/status", root, thread)
	status, err := os.ReadFile(statusPath)
	if err != nil {
		return nil, err
	}
	pid, err := strconv.ParseUint(statusField(status, "Tgid"), 10, 31)
	if err != nil {
		return nil, &fs.PathError{Op: "parse", Path: statusPath, Err: err}
	}
	if pid == 0 {
		return nil, nil // task_state shows this for a task that has just been reaped.
	}
	// Threads can have users, names and cgroups of their own, so read those of the
	// main thread. Any of its files is missing if the process has just exited, and
	// cgroup also in a kernel without cgroups. comm is read last to tell the two apart.
	if pid != uint64(thread) {
		statusPath = fmt.Sprintf("%s/%d/status", root, pid)
		if status, err = os.ReadFile(statusPath); unlessAbsent(err) != nil {
			return nil, err
		}
	}
	p := &Process{PID: int(pid), State: stateOf(status)}
	if p.UID, err = realUID(status); err != nil {
		return nil, &fs.PathError{Op: "parse", Path: statusPath, Err: err}
	}
	// A main thread can exit before the others. It is then a zombie, and proc_cgroup_show
	// puts it at the root of every v1 hierarchy.
	member := pid
	if p.State == Zombie {
		if member, p.State, err = survivor(root, pid); err != nil {
			return nil, err
		}
	}
	cgroups, err := os.ReadFile(fmt.Sprintf("%s/%d/cgroup", root, member))
	if unlessAbsent(err) != nil {
		return nil, err
	}
	p.setCgroup(string(cgroups))
	comm, err := os.ReadFile(fmt.Sprintf("%s/%d/comm", root, pid))
	if err != nil {
		return nil, err
	}
	p.Command = strings.TrimSuffix(string(comm), "\n")
	return p, nil
}

// realUID returns nil if status shows no user.
func realUID(status []byte) (*uint32, error) {
	ids := strings.Fields(statusField(status, "Uid"))
	if len(ids) == 0 {
		return nil, nil
	}
	parsed, err := strconv.ParseUint(ids[0], 10, 32)
	uid := uint32(parsed)
	return &uid, err
}

// BootID returns the UUID that the kernel chose when it started, or "" if it cannot be read.
func BootID(root string) string {
	id, _ := os.ReadFile(root + "/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
}
