package locate

import (
	"time"

	"github.com/rdmanl/rdmanl/internal/procfs"
)

// A taskWatch finds the processes and threads that have joined a namespace since procfs was
// scanned, which raises no uevent. Nearly always such a task is new, and the kernel numbers tasks
// in rising order, so it is enough to look at the latest numbers.
type taskWatch struct {
	// settled is the last ID that need not be looked at again. mark was the last ID at markTime.
	settled, mark int
	markTime      time.Time
	scanDue       time.Time
}

const (
	// settleTime is how long a new task is given to call setns.
	settleTime = 5 * time.Second
	// scanInterval is how often procfs is scanned for an older task that has called it, or a new bind mount.
	scanInterval = 10 * time.Minute
	// mostNewTasks is where a scan of procfs becomes cheaper than trying each ID.
	mostNewTasks = 20_000
)

// newTaskWatch is for a scan that is about to begin. It asks for one more after settleTime, for the
// tasks that are new now.
func newTaskWatch(root string) taskWatch {
	last, now := procfs.LastPID(root), time.Now()
	return taskWatch{settled: last, mark: last, markTime: now, scanDue: now.Add(settleTime)}
}

// advance returns the namespaces of the new tasks, or else says that procfs must be scanned. That
// is so if there are more than most of them.
func (w *taskWatch) advance(root string, most int) (joined []procfs.NetNamespace, mustScan bool) {
	fresh := newTaskWatch(root)
	first, last, now := w.settled+1, fresh.mark, fresh.markTime
	mustScan = now.After(w.scanDue)
	if last < w.mark || last-w.settled > most || last == 0 && mustScan { // The IDs have wrapped, are too many or are not known.
		*w = fresh
		return nil, true
	}
	if now.Sub(w.markTime) > settleTime {
		w.settled, w.mark, w.markTime = w.mark, last, now
	}
	if mustScan {
		w.scanDue = now.Add(scanInterval)
		return nil, true
	}
	return procfs.NamespacesOfTasks(root, first, last), false
}
