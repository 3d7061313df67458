package procfs

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/rdmanl/rdmanl/internal/lazy"
)

// A NetNamespace is a network namespace, with the paths that led to it when it was found.
// It does not keep the namespace alive.
type NetNamespace struct {
	Inode uint64
	// IsHost is true for the namespace of PID 1.
	IsHost bool

	// Paths are files that refer to it, other than those of Processes.
	Paths []string
	// Processes are the directories, such as /proc/123, of the processes in it.
	Processes []string
	sorted    bool // Processes is in order of age
}

// A Depth says where to look for namespaces.
type Depth int

const (
	// Processes looks at each process's main thread, and at the bind mounts that the
	// caller and PID 1 have. Every container runtime and `ip netns` leave one of those.
	Processes Depth = iota
	// Threads also looks at every other thread. No depth looks at open files: two readers
	// would find each other's descriptors, and keep a deleted pod's namespace alive for ever.
	Threads
)

// NetNamespaces returns the network namespaces that the procfs at root shows. With an
// error it returns those that it could find. It calls step before each process, and
// stops if that fails. To look at other users' processes it needs CAP_SYS_PTRACE.
func NetNamespaces(root string, depth Depth, step func() error) ([]NetNamespace, error) {
	s := scan{position: make(map[uint64]int)}
	s.addMounts("/proc/self", "")
	s.addMounts(root+"/1", root+"/1/root")
	pids, err := PIDs(root)
	s.keep(err)
	for _, pid := range pids {
		if err := step(); err != nil {
			return s.found, err
		}
		process := root + "/" + strconv.Itoa(pid)
		inode, err := namespaceOf(process)
		if s.keep(err); inode != 0 {
			ns := s.get(inode)
			ns.Processes, ns.IsHost = append(ns.Processes, process), ns.IsHost || pid == 1
		}
		if depth == Threads {
			s.addThreads(process)
		}
	}
	return s.found, s.err
}

// A scan collects the result of NetNamespaces.
type scan struct {
	found    []NetNamespace
	position map[uint64]int // in found, by inode
	err      error
}

func (s *scan) keep(err error) { s.err = cmp.Or(s.err, unlessAbsent(err)) }

func (s *scan) get(inode uint64) *NetNamespace {
	i, ok := s.position[inode]
	if !ok {
		i, s.position[inode] = len(s.found), len(s.found)
		s.found = append(s.found, NetNamespace{Inode: inode})
	}
	return &s.found[i]
}

func (s *scan) addPath(link, path string) {
	if inode := parseLink(link); inode != 0 {
		ns := s.get(inode)
		ns.Paths = append(ns.Paths, path)
	}
}

// mountEscape matches what mountinfo writes for a space, tab, newline or backslash.
var mountEscape = lazy.Regexp(`\\[0-3][0-7][0-7]`)

// addMounts adds the bind mounts of a process, whose root directory is at prefix.
func (s *scan) addMounts(process, prefix string) {
	table, err := os.ReadFile(process + "/mountinfo")
	s.keep(err)
	for line := range strings.Lines(string(table)) {
		// The fourth field is what is mounted, and the fifth where.
		if fields := strings.SplitN(line, " ", 6); len(fields) == 6 && parseLink(fields[3]) != 0 {
			s.addPath(fields[3], prefix+mountEscape().ReplaceAllStringFunc(fields[4], func(escape string) string {
				b, _ := strconv.ParseUint(escape[1:], 8, 8)
				return string([]byte{byte(b)})
			}))
		}
	}
}

// addThreads skips what it cannot read, which namespaceOf has reported for the process.
func (s *scan) addThreads(process string) {
	threads, _ := os.ReadDir(process + "/task")
	for _, thread := range threads {
		path := threadLink(process, thread.Name())
		link, _ := os.Readlink(path)
		s.addPath(link, path)
	}
}

// parseLink returns the inode in a text such as "net:[4026531840]", or else 0.
func parseLink(link string) uint64 {
	number, ok := strings.CutPrefix(link, "net:[")
	inode, err := strconv.ParseUint(strings.TrimSuffix(number, "]"), 10, 64)
	if !ok || err != nil {
		return 0
	}
	return inode
}

// namespaceOf returns the inode of a process's namespace, or 0 if it has exited.
func namespaceOf(process string) (uint64, error) { return NamespaceAt(process + "/ns/net") }

// NamespaceAt returns the inode of the network namespace that a link in procfs leads to. It
// is 0 if the link leads elsewhere, or its process has exited.
func NamespaceAt(link string) (uint64, error) {
	target, err := os.Readlink(link)
	return parseLink(target), unlessExited(link, err)
}

// unlessExited is unlessAbsent for the error from following one of a process's links.
// proc_ns_readlink and its like give EACCES for a process that has just exited, too.
func unlessExited(link string, err error) error {
	if errors.Is(err, syscall.EACCES) {
		if _, again := os.Lstat(link); errors.Is(again, fs.ErrNotExist) {
			return nil
		}
	}
	return unlessAbsent(err)
}

// Open opens the namespace by the first of its paths and processes that still leads to
// it. If none does, it returns a nil file, and an error only if one could not be checked.
func (n NetNamespace) Open() (*os.File, error) {
	var firstErr error
	for i := range len(n.Paths) + len(n.Processes) {
		var path string
		if i < len(n.Paths) {
			path = n.Paths[i]
		} else {
			path = n.Processes[i-len(n.Paths)] + "/ns/net"
		}
		file, err := openInode(path, n.Inode)
		if file != nil {
			return file, nil
		}
		firstErr = cmp.Or(firstErr, unlessExited(path, err))
	}
	return nil, firstErr
}

// openInode opens path if it has that inode, and otherwise returns nil. It calls stat
// first, because a path such as /proc/PID/fd/N may by now lead to a FIFO or a device,
// which must not be opened.
func openInode(path string, inode uint64) (*os.File, error) {
	if info, err := os.Stat(path); err != nil || inodeOf(info) != inode {
		return nil, err
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err != nil || inodeOf(info) != inode {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// OldestFirst returns n with its processes in order of age. It does not sort the host's
// namespace, which has the most processes and whose container is never asked for.
func (n NetNamespace) OldestFirst() NetNamespace {
	if n.sorted || n.IsHost {
		return n
	}
	started := make(map[string]uint64, len(n.Processes))
	for _, process := range n.Processes {
		started[process] = startTime(process)
	}
	n.Processes = slices.SortedStableFunc(slices.Values(n.Processes), func(a, b string) int { return cmp.Compare(started[a], started[b]) })
	n.sorted = true
	return n
}

// WithProcesses returns n with those of the newer processes that it lacks.
func (n NetNamespace) WithProcesses(newer []string) NetNamespace {
	n.Processes = slices.Clip(n.Processes)
	for _, process := range newer {
		if !slices.Contains(n.Processes, process) {
			n.Processes = append(n.Processes, process)
		}
	}
	return n
}

// startTime returns the 22nd field of stat, or the largest number if it cannot be read.
func startTime(process string) uint64 {
	if fields := Stat(process); len(fields) > 19 {
		if ticks, err := strconv.ParseUint(fields[19], 10, 64); err == nil {
			return ticks
		}
	}
	return math.MaxUint64
}

// Container returns the container and pod of the first of n's processes that is in a
// container or pod, and is still in the namespace.
func (n NetNamespace) Container() (container, pod string, _ error) {
	for _, process := range n.Processes {
		cgroups, err := os.ReadFile(process + "/cgroup")
		if unlessAbsent(err) != nil {
			return "", "", err
		}
		if container, pod = containerOf(chooseCgroup(string(cgroups))); container == "" && pod == "" {
			continue
		}
		// This comes last, so that it also shows that the PID has not passed to another process.
		switch inode, err := namespaceOf(process); {
		case err != nil:
			return "", "", fmt.Errorf("find the container: %w", err)
		case inode == n.Inode:
			return container, pod, nil
		}
	}
	return "", "", nil
}

// IsOfAContainer reports whether the procfs at root is known to be that of a PID namespace
// other than the initial one. The initial one always has the inode PROC_PID_INIT_INO.
func IsOfAContainer(root string) bool {
	link, err := os.Readlink(root + "/1/ns/pid")
	return err == nil && link != "pid:[4026531836]"
}
