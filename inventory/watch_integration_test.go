//go:build linux && integration

package inventory_test

import (
	"errors"
	"os"
	"runtime"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmatest"
)

func TestWatchSeesAMove(t *testing.T) {
	dev, conn := rdmatest.New(t), guest.OpenConn(t)
	guest.ExclusiveMode(t)
	var pod *os.File
	made := make(chan error)
	go func() {
		runtime.LockOSThread() // The thread exits with this goroutine.
		err := unix.Unshare(unix.CLONE_NEWNET)
		if err == nil {
			pod, err = os.Open("/proc/thread-self/ns/net")
		}
		made <- err
	}()
	test.Check(t, <-made)
	defer pod.Close()

	config := inventory.Config{PollInterval: 20 * time.Millisecond, Filter: only(dev.Name)}
	outside := follow(t, openHost(t, config))
	config.NetNS = int(pod.Fd())
	podHost := openHost(t, config)
	inside := follow(t, podHost)
	outside.expect("added "+dev.Name, "synced")
	inside.expect("synced")

	err := conn.SetNetNS(rdmanl.SetNetNSReq{DevIndex: dev.Index, NetNSFD: config.NetNS})
	if err != nil && !guest.KernelAtLeast(7, 3) {
		fails(t, err, errors.ErrUnsupported) // rxe cannot move yet
		return
	}
	test.Check(t, err)
	outside.expect("removed " + dev.Name)
	test.Equal(t, "index after the move", inside.until("added "+dev.Name).Device.Index, dev.Index)
	// This process's /sys is still the host's, which no longer shows the device.
	if d := snapshot(t, podHost)[0]; d.Err != nil || d.Ports[0].Counters == nil || d.Nodes == nil {
		t.Errorf("want the device from the pod's own sysfs: %+v", d)
	}
}

// The main thread cannot exit, so it must not be the one that enters another
// namespace. This keeps other goroutines off it.
func init() { runtime.LockOSThread() }
