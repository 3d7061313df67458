package rdmatest

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/procfs"
)

// CheckLeaks makes the test fail if it leaves contexts, PDs, CQs, QPs, MRs, SRQs or
// CM IDs on the device. It asks the kernel, so it finds those of Go, of C libraries
// and of other processes. The failure gives the number of each kind for each process.
//
// The check runs when the test ends, after its deferred calls and its clean-ups. So
// it makes no difference where the test calls CheckLeaks, or whether it defers the
// call. The check waits up to two seconds for objects to be freed, or up to 30 if
// their process has been killed. The objects of a process that is still running count
// as leaks, even if the process came from [Device.Command].
//
// The kernel's own objects do not count, nor do those of [Device.Hold]. A context from
// [Device.Open] does not count either, but the objects that the test leaves in it do.
// Closing a context frees them all.
//
// A subtest can check a device of its parent. It should call CheckLeaks before it
// registers clean-ups, or the check runs before them. Objects that other tests have
// on the device count as its leaks too.
//
// A server that listens on all addresses has a CM ID on every device. That counts as
// a leak only if the server is in the same network namespace as the device's host.
//
// The kernel does not list address handles, memory windows, or CM IDs that are not
// bound to a device, nor SRQs before Linux 5.13. A device that the test has deleted
// or moved to another namespace is not checked.
func (d *Device) CheckLeaks(tb TB) {
	tb.Helper()
	d.checkMade(tb)
	switch {
	case d.set.ended.Err() != nil:
		tb.Errorf("rdmatest: cannot check %s for leaks: %v", d.Name, errEnded)
	case sameTest(tb, d.set.tb):
		// The removal was registered first, so it runs after the test's other clean-ups.
		d.leaks.atRemoval.Store(true)
	default:
		earlier := d.leaks.sweptSoFar()
		d.leaks.subtests.Add(1)
		tb.Cleanup(func() {
			tb.Helper()
			defer d.leaks.subtests.Add(-1)
			d.reportLeaks(tb, earlier)
		})
	}
}

const (
	// leakGrace is how long the check waits for any object, which a goroutine may
	// still be closing.
	leakGrace = 2 * time.Second
	// dyingGrace is how long it waits for the objects of a dying process.
	dyingGrace = 30 * time.Second
)

// A tally counts objects by the PID of their process and by kind.
type tally map[int]map[Kind]int

// unknownOwner stands for the process of an object whose thread the kernel does not
// name: it has exited, or is in another PID namespace.
const unknownOwner = 0

func (t tally) add(pid int, kind Kind, n int) {
	if t[pid] == nil {
		t[pid] = map[Kind]int{}
	}
	if t[pid][kind] += n; t[pid][kind] == 0 {
		delete(t[pid], kind)
	}
	if len(t[pid]) == 0 {
		delete(t, pid)
	}
}

// reportLeaks fails the test if objects are left. It leaves out earlier, the objects
// that had been swept before that test began.
func (d *Device) reportLeaks(tb TB, earlier map[Kind]int) {
	tb.Helper()
	var left tally
	start := time.Now()
	err := pollUntil("objects to go", dyingGrace, func() (done bool, err error) {
		// Look at the owners first, because one may finish dying after the list is made.
		final := time.Since(start) > leakGrace && left != nil && !d.anyDying(left)
		if left, err = d.findLeaks(); errors.Is(err, rdmanl.ErrIncomplete) {
			return false, nil
		}
		return len(left) == 0 || final, err
	})
	if left == nil {
		left = tally{}
	}
	for kind, n := range d.leaks.sweptSoFar() {
		left.add(os.Getpid(), kind, n-earlier[kind])
	}
	switch {
	case len(left) > 0:
		tb.Errorf("rdmatest: the test left objects on %s:%s", d.Name, d.describe(left))
	case errors.Is(err, os.ErrNotExist):
		tb.Logf("rdmatest: %s has been deleted or moved, so it is not checked for leaks", d.Name)
	case err != nil:
		tb.Errorf("rdmatest: check %s for leaks: %v", d.Name, err)
	}
}

func (d *Device) findLeaks() (tally, error) {
	left, processes := tally{}, procfs.NewReader("/proc")
	for _, kind := range kinds {
		objects, err := d.list(kind)
		if errors.Is(err, errors.ErrUnsupported) && (kind == Contexts || kind == SRQs) {
			err = nil // before Linux 5.13, which counts contexts but lists neither
			if kind == Contexts {
				var n int
				n, err = d.countContexts()
				objects = make([]object, n)
			}
		}
		if err != nil {
			return nil, err
		}
		for _, o := range objects {
			if o.kernName != "" || o.foreign {
				continue
			}
			process, _ := processes.Process(o.thread) // A thread that has gone counts under PID 0.
			left.add(cmp.Or(process, &procfs.Process{}).PID, kind, 1)
		}
	}
	for kind, n := range d.leaks.exempted() {
		for _, pid := range []int{os.Getpid(), unknownOwner} {
			held := min(n, left[pid][kind])
			left.add(pid, kind, -held)
			n -= held
		}
	}
	return left, nil
}

// anyDying reports whether some of the objects are about to be freed. If nobody is
// known to own an object or to have the device open, its process is closing its files.
func (d *Device) anyDying(left tally) bool {
	owners := slices.Collect(maps.Keys(left))
	if i := slices.Index(owners, unknownOwner); i >= 0 {
		users := d.users(left[unknownOwner])
		if len(users) == 0 {
			return true
		}
		owners = slices.Replace(owners, i, i+1, users...)
	}
	return slices.ContainsFunc(owners, isDying)
}

// users returns the processes that may own objects: those that have the device's
// uverbs node open, or rdma_cm if there are only CM IDs. It leaves out what it cannot
// read.
func (d *Device) users(objects map[Kind]int) []int {
	req := rdmanl.ChardevReq{DevIndex: &d.Index, ChardevType: "uverbs"}
	if len(objects) == 1 && objects[CMIDs] > 0 {
		req = rdmanl.ChardevReq{ChardevType: "rdma_cm"}
	}
	node, err := d.rdma.Chardev(req)
	if err != nil {
		return nil
	}
	pids, _ := findProcesses(func(pid int) bool { return hasOpen(pid, "/dev/infiniband/"+node.Name) })
	return pids
}

// describe gives each owner a line.
func (d *Device) describe(left tally) string {
	var text strings.Builder
	for _, pid := range slices.Backward(slices.Sorted(maps.Keys(left))) {
		var counts []string
		for _, kind := range kinds {
			switch n := left[pid][kind]; {
			case n == 1:
				counts = append(counts, "1 "+strings.TrimSuffix(string(kind), "s"))
			case n > 1:
				counts = append(counts, fmt.Sprintf("%d %s", n, kind))
			}
		}
		owner := describeProcess(pid)
		if pid == unknownOwner {
			var users []string
			for _, user := range d.users(left[pid]) {
				users = append(users, describeProcess(user))
			}
			owner = "no owner named by the kernel; the device is open in " + cmp.Or(strings.Join(users, " and "), "no visible process")
		}
		fmt.Fprintf(&text, "\n\t%s: %s", strings.Join(counts, ", "), owner)
	}
	return text.String()
}

func describeProcess(pid int) string {
	if pid == os.Getpid() {
		return fmt.Sprintf("this process (PID %d)", pid)
	}
	return fmt.Sprintf("%q (PID %d)", strings.TrimSuffix(procFile(pid, "comm"), "\n"), pid)
}
