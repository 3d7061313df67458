package rdmatest_test

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/internal/test/holder"
	"github.com/rdmanl/rdmanl/rdmatest"
	"github.com/rdmanl/rdmanl/verbs"
)

// makeObjects makes a context, a PD, an MR, an SRQ, and two QPs with two CQs each.
func makeObjects(tb testing.TB, c *verbs.Context) *verbs.Context {
	tb.Helper()
	pd := test.Must(c.AllocPD())(tb)
	_, _, err := pd.Pair(verbs.QPConfig{})
	test.Check(tb, err, test.ErrOf(pd.RegisterMR(make([]byte, 1), 0)), test.ErrOf(pd.CreateSRQ(verbs.SRQAttr{})))
	return c
}

// leak makes objects in a context that rdmatest knows nothing of.
func leak(tb testing.TB, dev *rdmatest.Device) *verbs.Context {
	tb.Helper()
	return makeObjects(tb, test.Must(verbs.Open(dev.Name))(tb))
}

// wantReport checks that a test failed with one line for each owner. Linux 5.10
// lists neither contexts nor SRQs, so it has the lines of old instead.
func wantReport(t *testing.T, r *recorder, lines, old []string) {
	t.Helper()
	if r.skipped != "" {
		t.Skip(r.skipped)
	}
	if !guest.KernelAtLeast(5, 13) {
		lines = old
	}
	test.Equal(t, "the report "+r.fatal, strings.Split(r.fatal, "\n\t")[1:], lines)
}

// leakOnALiveThread is leak on a thread that lasts as long as t, so that the kernel
// names it. Another test could end any thread that is not locked.
func leakOnALiveThread(t *testing.T, dev *rdmatest.Device) *verbs.Context {
	made := make(chan *verbs.Context)
	go func() {
		defer close(made)
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		made <- leak(t, dev)
		<-t.Context().Done()
	}()
	return <-made
}

const openIn = ": no owner named by the kernel; the device is open in "

func wantOurLeak(t *testing.T, r *recorder) {
	t.Helper()
	us := fmt.Sprintf("this process (PID %d)", os.Getpid())
	wantReport(t, r,
		[]string{"1 context, 1 PD, 4 CQs, 2 QPs, 1 MR, 1 SRQ: " + us},
		[]string{"1 PD, 4 CQs, 2 QPs, 1 MR: " + us, "1 context" + openIn + us})
}

func wantLeakInOpen(t *testing.T, r *recorder) {
	t.Helper()
	lines := []string{fmt.Sprintf("1 PD, 4 CQs, 2 QPs, 1 MR, 1 SRQ: this process (PID %d)", os.Getpid())}
	wantReport(t, r, lines, lines)
}

// useHelpers holds objects of every kind through the Device's own methods.
func useHelpers(tb testing.TB, dev *rdmatest.Device) {
	tb.Helper()
	dev.Open(tb)
	for _, kind := range []rdmatest.Kind{rdmatest.Contexts, rdmatest.QPs, rdmatest.CMIDs} {
		test.Check(tb, dev.Hold(tb, kind, 3).Release(1))
	}
}

// together runs the functions at once, so that their grace periods overlap.
func together(t *testing.T, tests map[string]func(*testing.T)) {
	var all sync.WaitGroup
	defer all.Wait()
	for name, f := range tests {
		all.Go(func() { t.Run(name, f) })
	}
}

func TestCheckLeaksFinds(t *testing.T) {
	t.Parallel()
	together(t, map[string]func(*testing.T){
		"called first": func(t *testing.T) {
			wantOurLeak(t, record(func(tb testing.TB) {
				dev := rdmatest.New(tb)
				dev.CheckLeaks(tb)
				leakOnALiveThread(t, dev)
			}))
		},
		"deferred, and called twice": func(t *testing.T) {
			wantOurLeak(t, record(func(tb testing.TB) {
				dev := rdmatest.New(tb)
				defer dev.CheckLeaks(tb)
				leakOnALiveThread(t, dev)
				dev.CheckLeaks(tb)
			}))
		},
		"in a subtest": func(t *testing.T) {
			dev := rdmatest.New(t)
			useHelpers(t, dev)
			wantOurLeak(t, record(func(tb testing.TB) {
				c := leakOnALiveThread(t, dev)
				t.Cleanup(func() { test.Check(t, c.Close()) })
				dev.CheckLeaks(tb)
			}))
		},
		"in a context from Open": func(t *testing.T) {
			wantLeakInOpen(t, record(func(tb testing.TB) {
				dev := rdmatest.New(tb)
				dev.CheckLeaks(tb)
				makeObjects(tb, dev.Open(tb))
			}))
		},
		"in a subtest's context from Open": func(t *testing.T) {
			dev := rdmatest.New(t)
			runAndCleanUp(t, func(unchecked testing.TB) { makeObjects(unchecked, dev.Open(unchecked)) })
			wantLeakInOpen(t, record(func(tb testing.TB) {
				dev.CheckLeaks(tb)
				makeObjects(tb, dev.Open(tb))
			}))
			runAndCleanUp(t, func(next testing.TB) { dev.CheckLeaks(next) })
		},
		"in the parent's context from Open": func(t *testing.T) {
			dev := rdmatest.New(t)
			c := dev.Open(t)
			test.Contains(t, record(func(tb testing.TB) {
				dev.CheckLeaks(tb)
				test.Must(c.AllocPD())(tb)
			}).fatal, "\t1 PD: ")
		},
		"a thread that has exited": func(t *testing.T) {
			var child *holder.Process
			r := record(func(tb testing.TB) {
				dev := rdmatest.New(tb)
				dev.CheckLeaks(tb)
				child = holder.Start(t, dev, "a\x1b[2J", 0, 2)
			})
			if r.skipped != "" {
				t.Skip(r.skipped)
			}
			name := fmt.Sprintf(`"a\x1b[2J" (PID %d)`, child.PID)
			lines := []string{"2 MRs: " + name, "1 context, 1 PD, 1 CQ" + openIn + name}
			wantReport(t, r, lines, lines)
		},
	})
}

func TestCheckLeaksPasses(t *testing.T) {
	t.Parallel()
	runAndCleanUp(t, func(tb testing.TB) {
		dev := rdmatest.New(tb)
		useHelpers(tb, dev)
		dev.Send(tb, 1, 1)
		runAndCleanUp(t, func(sub testing.TB) {
			defer dev.CheckLeaks(sub)
			useHelpers(sub, dev)
			defer leak(sub, dev).Close()
		})

		defer makeObjects(tb, dev.Open(tb)).Close()
		pd := test.Must(dev.Open(tb).AllocPD())(tb)
		defer pd.Close()

		earlier := leak(tb, dev)
		tb.Cleanup(func() { test.Check(tb, earlier.Close()) })
		dev.CheckLeaks(tb)
		later := leak(tb, dev)
		tb.Cleanup(func() { test.Check(tb, later.Close()) })
	})

	r := runAndCleanUp(t, func(tb testing.TB) {
		dev := rdmatest.New(tb)
		dev.CheckLeaks(tb)
		test.Check(tb, guest.OpenConn(tb).DelLink(rdmanl.DelLinkReq{DevIndex: dev.Index}))
	})
	test.Contains(t, strings.Join(r.logs, "\n"), "not checked")
}
