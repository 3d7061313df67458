//go:build linux

package locate

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rdmanl/rdmanl/internal/test/filetree"
)

func TestTaskWatchOnAHandBuiltProcfs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		proc := filetree.New(t)
		proc.Put("", "1/ns/net", "-> net:[7]", "150/ns/net", "-> net:[8]")
		setLastPID := func(id int) { proc.Put("", "loadavg", fmt.Sprint("0.00 0.00 0.00 1/80 ", id)) }
		setLastPID(100)
		w := newTaskWatch(proc.Root)
		for _, step := range []struct {
			what     string
			after    time.Duration
			lastPID  int
			joined   int
			mustScan bool
		}{
			{"nothing is new", time.Second, 100, 0, false},
			{"a new task has joined", time.Second, 150, 1, false},
			{"the tasks of the first scan have settled", settleTime, 150, 0, true},
			{"a new task is looked at until it has settled", settleTime + 1, 150, 1, false},
			{"it has settled", time.Second, 150, 0, false},
			{"no scan is due yet", scanInterval - time.Minute, 150, 0, false},
			{"an old task may have joined", time.Minute, 150, 0, true},
			{"too many tasks are new", time.Second, 1151, 0, true},
			{"the IDs have wrapped", time.Second, 120, 0, true},
			{"the watch goes on from there", time.Second, 150, 1, false},
			{"the last ID is not known", time.Second, 0, 0, true},
			{"it is still not known", settleTime + 1, 0, 0, true},
			{"scans then stay frequent", settleTime + 1, 0, 0, true},
		} {
			time.Sleep(step.after)
			setLastPID(step.lastPID)
			if joined, mustScan := w.advance(proc.Root, 1000); len(joined) != step.joined || mustScan != step.mustScan {
				t.Errorf("%s: %d namespaces and mustScan %v, want %d and %v", step.what, len(joined), mustScan, step.joined, step.mustScan)
			}
		}
	})
}
