//go:build integration && linux

package kernel

import (
	"context"
	"errors"
	"os"
	"runtime"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/nlsock"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/conntest"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/rdmatest"
)

func openFile(tb testing.TB, path string) *os.File {
	tb.Helper()
	ns, err := os.Open(path)
	test.Check(tb, err)
	tb.Cleanup(func() { _ = ns.Close() }) // The test may have closed it.
	return ns
}

// inNewNetNS runs f on this thread, in a network namespace of its own.
func inNewNetNS(tb testing.TB, f func()) {
	tb.Helper()
	guest.Require(tb)
	runtime.LockOSThread()
	home := openFile(tb, "/proc/thread-self/ns/net")
	test.Check(tb, unix.Unshare(unix.CLONE_NEWNET))
	defer func() {
		test.Check(tb, unix.Setns(int(home.Fd()), unix.CLONE_NEWNET))
		runtime.UnlockOSThread()
	}()
	f()
}

// newNetNS makes a network namespace that lasts until the test ends.
func newNetNS(tb testing.TB) (ns *os.File) {
	tb.Helper()
	inNewNetNS(tb, func() { ns = openFile(tb, "/proc/thread-self/ns/net") })
	return ns
}

func awaitLastNamespace(tb testing.TB) {
	tb.Helper()
	c := guest.OpenConn(tb)
	guest.SetNetNSMode(tb, c, false)
	guest.SetNetNSMode(tb, c, true)
}

func openIn(tb testing.TB, ns *os.File) *rdmanl.Conn {
	tb.Helper()
	c, err := rdmanl.Open(&rdmanl.Config{NetNS: int(ns.Fd())})
	test.Check(tb, err)
	tb.Cleanup(func() { test.Check(tb, c.Close()) })
	return c
}

func deviceNames(tb testing.TB, c *rdmanl.Conn) (names []string) {
	tb.Helper()
	all, err := c.Devices()
	test.Check(tb, err)
	for _, dev := range all {
		names = append(names, dev.Name)
	}
	return names
}

func TestSharedMode(t *testing.T) {
	dev := rdmatest.New(t)
	ns := newNetNS(t)
	refused(t, (*rdmanl.Conn).SetNetNSMode, rdmanl.SetNetNSModeReq{}, syscall.EBUSY, "another network namespace exists")
	for _, name := range []string{"", "moved"} {
		req := rdmanl.SetNetNSReq{DevIndex: dev.Index, NetNSFD: int(ns.Fd()), DevName: name}
		refused(t, (*rdmanl.Conn).SetNetNS, req, errors.ErrUnsupported, "shared namespace mode")
		test.Equal(t, "the devices afterwards", deviceNames(t, guest.OpenConn(t)), []string{dev.Name})
	}
}

func TestSetNetNS(t *testing.T) {
	devs := rdmatest.NewDevices(t, rdmatest.RXE, 2)
	rdmatest.ExclusiveMode(t)
	ns := newNetNS(t)
	here, there := guest.OpenConn(t), openIn(t, ns)
	before := deviceNames(t, here)
	move := (*rdmanl.Conn).SetNetNS
	req := rdmanl.SetNetNSReq{DevIndex: devs[0].Index, NetNSFD: int(ns.Fd()), DevName: "moved"}
	if !guest.KernelAtLeast(7, 3) {
		refused(t, move, req, errors.ErrUnsupported, "the driver cannot move")
		test.Equal(t, "the devices afterwards", deviceNames(t, here), before)
		return
	}

	do(t, move, req)
	test.Equal(t, "the devices there", deviceNames(t, there), []string{"moved"})
	test.Equal(t, "the devices here", deviceNames(t, here), []string{devs[1].Name})

	req.DevIndex = devs[1].Index
	refused(t, move, req, os.ErrExist, `another device is named "moved"`)
	test.Equal(t, "the devices here", deviceNames(t, here), []string{devs[1].Name})

	// A move to where it already is only renames.
	home := int(openFile(t, "/proc/self/ns/net").Fd())
	do(t, move, rdmanl.SetNetNSReq{DevIndex: devs[1].Index, NetNSFD: home, DevName: "moved"})
	test.Equal(t, "the devices here", deviceNames(t, here), []string{"moved"})
	req.DevName = ""
	refused(t, move, req, os.ErrExist, "set DevName")

	// The way back is from a Conn whose namespace is no thread's.
	test.Check(t, there.SetNetNS(rdmanl.SetNetNSReq{DevIndex: devs[0].Index, NetNSFD: home, DevName: "back"}))
	test.Equal(t, "the devices there", deviceNames(t, there), nil)
	test.Equal(t, "the device", fetch(t, (*rdmanl.Conn).Device, rdmanl.DeviceReq{DevIndex: devs[0].Index}).Name, "back")
}

func TestBadNamespaceDescriptors(t *testing.T) {
	dev, c := rdmatest.New(t), guest.OpenConn(t)
	for _, fd := range []int{-1, noSuchIndex, int(openFile(t, os.DevNull).Fd()), int(openFile(t, "/proc/self/ns/uts").Fd())} {
		_, err := rdmanl.Open(&rdmanl.Config{NetNS: fd})
		conntest.WantError(t, err, os.ErrInvalid, "not an open network namespace")
		err = c.SetNetNS(rdmanl.SetNetNSReq{DevIndex: dev.Index, NetNSFD: fd, DevName: "moved"})
		conntest.WantError(t, err, os.ErrInvalid, "not an open network namespace")
	}
	test.Equal(t, "the devices afterwards", deviceNames(t, c), []string{dev.Name})
}

// seesNetdev reports whether a further socket of c is in the namespace of dev's
// netdev, which is the only one where a port shows it.
func seesNetdev(t *testing.T, c *rdmanl.Conn, dev *rdmatest.Device) bool {
	t.Helper()
	for _, err := range c.QPsSeq(rdmanl.QPReq{DevIndex: dev.Index}) {
		test.Check(t, err)
		port, err := c.Port(rdmanl.PortReq{DevIndex: dev.Index, PortIndex: 1})
		test.Check(t, err)
		return port.NdevName != ""
	}
	t.Fatal("the device has no QP")
	return false
}

func TestConnStaysInItsNamespace(t *testing.T) {
	dev := rdmatest.New(t)
	ns := newNetNS(t)
	home, configured := guest.OpenConn(t), openIn(t, ns)
	test.Check(t, ns.Close())
	var implicit *rdmanl.Conn
	inNewNetNS(t, func() {
		implicit = guest.OpenConn(t)
		test.Equal(t, "a Conn of the host, on a thread elsewhere", seesNetdev(t, home, dev), true)
	})
	test.Equal(t, "a Conn with a closed Config.NetNS", seesNetdev(t, configured, dev), false)
	test.Equal(t, "a Conn opened on a thread elsewhere", seesNetdev(t, implicit, dev), false)
}

func TestWithoutProc(t *testing.T) {
	dev, ns := rdmatest.New(t), newNetNS(t)
	test.Check(t, unix.Mount("tmpfs", "/proc", "tmpfs", 0, ""))
	defer func() { test.Check(t, unix.Unmount("/proc", 0)) }()
	test.Equal(t, "a Conn of the host", seesNetdev(t, guest.OpenConn(t), dev), true)
	test.Equal(t, "a Conn elsewhere", seesNetdev(t, openIn(t, ns), dev), false)
	withoutPrivilege(t, func() {
		test.Equal(t, "an unprivileged Conn", seesNetdev(t, guest.OpenConn(t), dev), true)
	})
}

func TestNamespacesWithoutPrivilege(t *testing.T) {
	dev, ns := rdmatest.New(t), newNetNS(t)
	dev.Hold(t, rdmatest.QPs, 500)
	home, elsewhere := openFile(t, "/proc/self/ns/net"), openIn(t, ns)
	withoutPrivilege(t, func() {
		test.Equal(t, "a Conn with its own namespace as Config.NetNS", seesNetdev(t, openIn(t, home), dev), true)
		_, err := rdmanl.Open(&rdmanl.Config{NetNS: int(ns.Fd())})
		conntest.WantError(t, err, os.ErrPermission, "CAP_SYS_ADMIN")

		// It cannot replace its one socket any more, so it must drain it.
		req := rdmanl.QPReq{DevIndex: dev.Index}
		for _, err := range elsewhere.QPsSeq(req) {
			test.Check(t, err)
			break
		}
		qps, err := elsewhere.QPs(req)
		test.Check(t, err)
		test.Equal(t, "QPs after an abandoned loop", len(qps), 501)

		// And it must wait for the socket of a call that was just cancelled.
		for i := range 20 {
			ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i)*200*time.Microsecond)
			if _, err := elsewhere.WithContext(ctx).QPs(req); err != nil {
				conntest.WantError(t, err, context.DeadlineExceeded, "list QPs")
			}
			cancel()
			_, err := elsewhere.Sys()
			test.Check(t, err)
		}
	})
}

// The main thread's namespace is what /proc/self shows to the whole process.
func TestMainThreadStaysHome(t *testing.T) {
	dialer, err := nlsock.NewDialer(int(newNetNS(t).Fd()))
	test.Check(t, err)
	defer dialer.Close()
	for range 200 {
		test.Check(t, dialer.Enter(func() error {
			if unix.Gettid() == unix.Getpid() {
				return errors.New("the main thread entered the namespace")
			}
			return nil
		}))
	}
}
