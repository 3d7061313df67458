//go:build linux && integration

package main

// These tests need the ip program. They move no device, so they run on every kernel.

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmatest"
)

// finiteCommands has each command but watch, with the flags that make it end.
var finiteCommands = [][]string{{"show"}, {"show", "-details"}, {"owners"}, {"qps"}, {"gids"}, {"rates", "-count", "1", "-interval", "1ms"}}

// addNetNS makes a namespace as `ip netns` does, and returns its path.
func addNetNS(t *testing.T, name string) string {
	guest.Require(t)
	test.Check(t, os.MkdirAll(netnsDir, 0o755))
	guest.IP(t, "netns add "+name)
	t.Cleanup(func() {
		if _, err := os.Stat(netnsDir + name); err == nil {
			guest.IP(t, "netns delete "+name)
		}
	})
	return netnsDir + name
}

// startAsRoot starts a command that keeps its privilege. Its lines include those
// of standard error.
func startAsRoot(t *testing.T, args ...string) process {
	in, out, err := os.Pipe()
	test.Check(t, err)
	cmd := commandProcess(t, args...)
	cmd.Env, cmd.Stderr = append(cmd.Env, keepRoot+"=1"), out
	return startCommand(t, cmd, in, out)
}

func TestExclusiveModeIsTold(t *testing.T) {
	_, _, stderr := invoke(t)
	test.Contains(t, stderr, "Load the card's driver")

	rdmatest.ExclusiveMode(t)
	addNetNS(t, "empty")
	for _, args := range append(finiteCommands, []string{"show", "absent"}, []string{"-json"}) {
		status, _, stderr := invoke(t, args...)
		test.Equal(t, fmt.Sprint(args, " fails"), status != exitOK, args[len(args)-1] == "absent")
		test.Contains(t, stderr, "mode is exclusive", "-netns all")
		test.Equal(t, fmt.Sprint(args, " blames the driver"), strings.Contains(stderr, "driver"), false)
	}
	p := startAsRoot(t, "watch")
	p.until("mode is exclusive")
	p.until("watching for changes")
	p.stop(os.Interrupt)

	_, _, stderr = invoke(t, "-netns", "empty")
	test.Equal(t, "an empty namespace", stderr, "rdmanl: no RDMA devices in this network namespace\n")
	_, _, stderr = invoke(t, "-netns", "all")
	test.Contains(t, stderr, "Load the card's driver")
}

func TestASharedDeviceIsShownOnce(t *testing.T) {
	dev := rdmatest.New(t)
	addNetNS(t, "blue")
	for _, netns := range []string{"all", "blue"} {
		_, stdout, stderr := invoke(t, "show", "-json", "-netns", netns)
		var snapshot inventory.Snapshot
		test.Check(t, json.Unmarshal([]byte(stdout), &snapshot))
		devices := snapshot.Devices
		test.Equal(t, "devices", len(devices), 1)
		test.Equal(t, "namespace", devices[0].NetNS, nil)
		test.Equal(t, "a note with "+netns, strings.Contains(stderr, "cannot see netdev"), netns == "blue")
		// A port shows its netdev only in the namespace that has it.
		test.Equal(t, "the netdev shows with "+netns, devices[0].Ports[0].Netdev == dev.Netdev, netns == "all")
		for _, args := range finiteCommands {
			status, stdout, _ := invoke(t, append([]string{"-netns", netns}, args...)...)
			test.Equal(t, "status", status, exitOK)
			test.Contains(t, stdout, dev.Name)
		}
	}
}

func TestNetNSWithoutPrivilege(t *testing.T) {
	for netns, want := range map[string]string{
		addNetNS(t, "blue"):                         "CAP_SYS_ADMIN",
		fmt.Sprintf("/proc/%d/ns/net", os.Getpid()): "CAP_SYS_PTRACE",
		"all": "CAP_SYS_ADMIN",
	} {
		cmd := commandProcess(t, "-netns", netns)
		output, _ := cmd.CombinedOutput()
		test.Equal(t, netns+": status", cmd.ProcessState.ExitCode(), exitFailure)
		test.Contains(t, string(output), want)
	}
}

func TestADeletedNamespaceIsLetGo(t *testing.T) {
	rdmatest.ExclusiveMode(t)
	addNetNS(t, "blue")
	watch := startAsRoot(t, "watch", "-netns", "blue", "-interval", "1h")
	watch.until("watching for changes")

	// This one blocks in its first write, as it would under a pager.
	blocked := make(blockedWriter)
	status := make(chan int, 1)
	var stderr strings.Builder
	go func() {
		status <- run(t.Context(), inventory.Config{}, []string{"rates", "-netns", "blue", "-interval", "1ms"}, blocked, &stderr)
	}()
	select {
	case blocked <- struct{}{}:
	case <-status:
		t.Fatalf("rates ended early: %s", &stderr)
	}

	guest.IP(t, "netns delete blue")
	watch.until("no longer names the same network namespace")
	_ = watch.cmd.Wait() // The status is checked next.
	test.Equal(t, "status of watch", watch.cmd.ProcessState.ExitCode(), exitFailure)
	guest.SetNetNSMode(t, guest.OpenConn(t), true) // The mode cannot change while the namespace lives.
	close(blocked)
	test.Equal(t, "status of rates", <-status, exitFailure)
	test.Contains(t, stderr.String(), "no longer names")
}

// A blockedWriter's Write takes one value, which shows the sender that it has been
// called, and then waits for the channel to be closed.
type blockedWriter chan struct{}

func (w blockedWriter) Write(p []byte) (int, error) {
	<-w
	<-w
	return len(p), nil
}
