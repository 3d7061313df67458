package procfs

import (
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
)

// A Limit is a soft resource limit. The zero Limit is one that is not known.
type Limit struct {
	Bytes     *uint64
	Unlimited bool
}

// LockedMemory returns a process's RLIMIT_MEMLOCK, and remembers it as [Reader.Process] does.
// It is not known if procfs does not show the process.
func (r *Reader) LockedMemory(pid int) (Limit, error) {
	root, err := r.root()
	if err != nil {
		return Limit{}, err
	}
	return r.limits.get(pid, func() (Limit, error) { return readLockedMemory(fmt.Sprintf("%s/%d/limits", root, pid)) })
}

func readLockedMemory(path string) (Limit, error) {
	limits, err := os.ReadFile(path)
	// proc_pid_limits writes nothing for a process that has just been reaped.
	if err != nil || len(limits) == 0 {
		return Limit{}, err
	}
	_, rest, _ := strings.Cut(string(limits), "\nMax locked memory")
	soft, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
	if soft == "unlimited" {
		return Limit{Unlimited: true}, nil
	}
	bytes, err := strconv.ParseUint(soft, 10, 64)
	if err != nil {
		return Limit{}, &fs.PathError{Op: "parse", Path: path, Err: err}
	}
	return Limit{Bytes: &bytes}, nil
}
