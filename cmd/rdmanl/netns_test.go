//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake"
)

func TestNetNSFlag(t *testing.T) {
	for args, want := range map[string]string{
		"show":                           "false ",
		"-netns all":                     "true ",
		"-netns all watch":               "true ",
		"gids a -netns=/proc/1/ns/net":   "false /proc/1/ns/net",
		"-netns blue owners":             "false /run/netns/blue",
		"-netns ./all qps":               "false ./all",
		"-netns all rates -netns /a":     "false /a",
		"-netns /a rates a -netns all b": "true ",
	} {
		var o options
		test.Check(t, test.ErrOf(o.parse(strings.Fields(args))))
		test.Equal(t, args, fmt.Sprint(o.config.AllNamespaces, " ", o.netnsPath), want)
	}
}

func TestPathsThatAreNoNetworkNamespace(t *testing.T) {
	dir := t.TempDir()
	test.Check(t, syscall.Mkfifo(dir+"/fifo", 0o600), os.WriteFile(dir+"/file", nil, 0o600))
	const wrongKind = "is not a network namespace"
	for path, cause := range map[string]string{
		dir + "/absent":     "does not exist",
		"rdmanl-\x1b-none":  `"/run/netns/rdmanl-\x1b-none": it does not exist`,
		dir + "/file/below": "not a directory",
		dir:                 wrongKind,
		dir + "/fifo":       wrongKind,
		dir + "/file":       wrongKind,
		os.DevNull:          wrongKind,
		"/proc/self/ns/uts": wrongKind,
	} {
		for _, cmd := range showingCommands {
			status, stdout, stderr := invoke(t, cmd.name, "-netns", path)
			test.Equal(t, cmd.name+" "+path, fmt.Sprint(status, stdout), "1")
			test.Contains(t, stderr, cause)
		}
	}
}

// A plain file stands in for the namespace, and a function for the command.
func TestAPathThatNamesAnotherNamespaceEndsTheCommand(t *testing.T) {
	dir := t.TempDir()
	first, second := filepath.Join(dir, "first"), filepath.Join(dir, "second")
	test.Check(t, os.WriteFile(first, nil, 0o600), os.WriteFile(second, nil, 0o600))
	ctx, cancel := context.WithTimeout(t.Context(), test.WaitLimit)
	defer cancel()
	err := whileNetNSLasts(ctx, first, func(ctx context.Context) error {
		test.Check(t, os.Rename(second, first))
		<-ctx.Done()
		return ctx.Err()
	})
	test.ErrorIs(t, "the command's end", err, errNetNSGone)
}

func TestElsewhereNote(t *testing.T) {
	test.Contains(t, elsewhereNote(nil, false), "exclusive", "may be", "-netns all")
	test.Contains(t, elsewhereNote(strings.Fields("a b c d e f g h i j"), false), "exclusive", ": a, b, c, d, e, f, g, h and 2 more.", "-netns all")
	test.Contains(t, elsewhereNote([]string{"a"}, true), "moving", "no process or bind mount", ": a")
	test.Equal(t, "with every device shown", elsewhereNote(nil, true), "")
}

// The devices are built by hand.
func TestNamespacesInText(t *testing.T) {
	pod := &inventory.NetNS{Inode: 7, Path: "/run/netns/\x1b", PodUID: "uid", ContainerID: "0123456789abcdef"}
	container := &inventory.NetNS{Inode: 8, Path: "/proc/9/ns/net", ContainerID: "0123456789abcdef"}
	devices := []inventory.Device{
		{Index: 1, Name: "a"},
		{Index: 2, Name: "a", NetNS: pod, Ports: []inventory.Port{{Number: 1, Unused: true}}},
		{Index: 3, Name: "a", NetNS: container},
	}
	const where = `^DEVICE .* NETNS +NETNS POD\na .* host +-\na .* /run/netns/\\x1b +uid\na .* /proc/9/ns/net +-$`
	matches(t, strings.Join(showTable(devices), "\n"), where)
	s := measure(&inventory.Snapshot{Devices: devices}, &inventory.Snapshot{Time: time.Unix(1, 0), Devices: devices})
	matches(t, strings.Join(ratesTable(s, nil), "\n"), where)
	test.Equal(t, "details", showDetails(devices[2:]), []string{
		"a",
		"  Network namespace  /proc/9/ns/net",
		"  Namespace inode    8",
		"  Container          0123456789abcdef",
	})
	for netns, want := range map[*inventory.NetNS]string{
		pod:          "a in /run/netns/\x1b (pod uid) changed pod or container",
		container:    "a in /proc/9/ns/net (container 0123456789ab) changed pod or container",
		{Path: "/b"}: "a in /b changed pod or container",
	} {
		test.Equal(t, "event", formatEvent(inventory.Event{Type: inventory.EventPod, Device: inventory.Device{Name: "a", NetNS: netns}}, true), want)
	}
}

func TestNetNSChoosesWhatIsShown(t *testing.T) {
	onFake(t, rdmafake.SRIOV(1), func(t *testing.T, h fakeHost) {
		pod := h.NetNS(&inventory.NetNS{})
		test.Check(t, h.Conn().SetNetNS(rdmanl.SetNetNSReq{DevIndex: h.Device("mlx5_2").Index(), NetNSFD: pod.FD()}))
		matches(t, h.run("show").exits(exitOK, "other network namespaces: mlx5_2.").stdout, `^DEVICE .*\nmlx5_bond_0 .*\n$`)
		matches(t, h.run("show -netns "+pod.Path()).exits(exitOK, "cannot see netdev").stdout, `^DEVICE .*\nmlx5_2 .*\n$`)
		matches(t, h.run("show -netns all").exits(exitOK, "cannot see netdev").stdout,
			`^DEVICE .* NETNS\nmlx5_bond_0 .* host\nmlx5_2 .* `+regexp.QuoteMeta(pod.Path())+`\n$`)
		h.run("show -netns "+h.NetNS(&inventory.NetNS{}).Path()).exits(exitOK, "no RDMA devices in this network namespace").prints()
	})
}
