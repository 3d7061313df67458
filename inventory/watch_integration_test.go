//go:build linux && integration

package inventory_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmatest"
)

// idleWatch returns a Watch that has sent EventSynced, and that polls again only if the
// kernel announces something. Each change needs a new one, because the polls that follow
// one announcement would also find the next change.
func idleWatch(t *testing.T, h *inventory.Host) follower {
	f := follow(t, h)
	f.until("synced")
	return f
}

// Each kind of caller is another process, which says when it is ready for the next change.
func TestWatchIsWokenWithoutPrivilege(t *testing.T) {
	link := func(command string) func(*testing.T) { return func(t *testing.T) { guest.IP(t, "link "+command) } }
	var index uint32
	add := func(t *testing.T) {
		test.Check(t, guest.OpenConn(t).NewLink(rdmanl.NewLinkReq{DevName: "woken", LinkType: "rxe", NdevName: "near"}))
		index = test.Must(openHost(t, inventory.Config{}).Find(t.Context(), "woken"))(t)[0].Index
	}
	steps := []struct {
		change    func(*testing.T)
		want      string
		hostsOnly bool // a container does not hear of the host's netdevs
	}{
		{add, "added woken", false},
		{link("set far up"), "port_state woken/1 DOWN>ACTIVE", true},
		{link("set near down"), "port_state woken/1 ACTIVE>DOWN", true},
		{link("set near name nearer"), "netdev woken/1 near>nearer", true},
		{func(t *testing.T) {
			test.Check(t, guest.OpenConn(t).Rename(rdmanl.RenameReq{DevIndex: index, DevName: "awake"}))
		}, "renamed awake from woken", false},
		{link("delete far"), "removed awake", false},
	}
	if role() != "" {
		h := openHost(t, inventory.Config{PollInterval: time.Hour})
		for _, step := range steps {
			if role() == "host" || !step.hostsOnly {
				f := idleWatch(t, h)
				fmt.Println("ready")
				f.until(step.want)
			}
		}
		return
	}

	guest.Require(t)
	rdmatest.New(t) // It skips the test without rxe.
	for role, attr := range map[string]syscall.SysProcAttr{
		"host":      {Credential: &syscall.Credential{Uid: nobody, Gid: nobody}},
		"container": {Cloneflags: unix.CLONE_NEWUSER | unix.CLONE_NEWNET},
	} {
		guest.IP(t, "link add near up type veth peer name far")
		cmd := again(t, role, attr)
		output := bufio.NewReader(test.Must(cmd.StdoutPipe())(t))
		test.Check(t, cmd.Start())
		for _, step := range steps {
			if role != "host" && step.hostsOnly {
				continue
			}
			if line, _ := output.ReadString('\n'); line != "ready\n" {
				t.Fatalf("%s, before %q: %s%s", role, step.want, line, test.Must(io.ReadAll(output))(t))
			}
			step.change(t)
		}
		if rest := test.Must(io.ReadAll(output))(t); cmd.Wait() != nil {
			t.Fatalf("%s: %s", role, rest)
		}
	}
}

func TestWatchOfAllNamespacesIsWokenByARename(t *testing.T) {
	addLinks(t, "before type dummy")
	addRXE(t, "before")
	f := idleWatch(t, openHost(t, inventory.Config{AllNamespaces: true, PollInterval: time.Hour}))
	guest.IP(t, "link set before name after", "link set after up")
	f.until("netdev on_before/1 before>after")
	f.until("port_state on_before/1 DOWN>ACTIVE")
}

func TestWatchClosesItsSockets(t *testing.T) {
	rdmatest.New(t)
	want := 2
	if guest.KernelAtLeast(6, 12) {
		want++ // the monitor
	}
	h := openHost(t, inventory.Config{Transient: true})
	for _, err := range h.Watch(t.Context()) {
		test.Check(t, err)
		test.Equal(t, "sockets in the loop", len(listeners()), want)
		break
	}
	test.Equal(t, "sockets after the loop", len(listeners()), 0)

	idleWatch(t, h) // Its consumer never comes back.
	test.Check(t, h.Close())
	test.Eventually(t, "Close to close the sockets", func() bool { return len(listeners()) == 0 })
}

func TestWatchSeesAMove(t *testing.T) {
	dev, conn := rdmatest.New(t), guest.OpenConn(t)
	rdmatest.ExclusiveMode(t)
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

	config := inventory.Config{PollInterval: time.Hour, Filter: only(dev.Name)}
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
