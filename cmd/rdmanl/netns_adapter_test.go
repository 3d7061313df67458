//go:build linux && integration && adapter

package main

// These tests move the test driver's cards into other network namespaces.

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/adaptertest"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/rdmatest"
)

// A host has one card, and a pod another. From Linux 7.3 the two have one name.
func TestAdapterCardInAPod(t *testing.T) {
	rdmatest.ExclusiveMode(t)
	home, away := adaptertest.NewCard(t, rdmatest.MLX5InfiniBand), adaptertest.NewCard(t, rdmatest.MLX5InfiniBand)
	home.AddQPs(t, adaptertest.QPs{First: 1000, Count: 1, Stride: 1, Port: 1, PID: os.Getpid()})
	away.AddQPs(t, adaptertest.QPs{First: 2000, Count: 2, Stride: 1, Port: 1, PID: os.Getpid()})
	homeGIDs, awayGIDs := gidsOf(t, home.Name), gidsOf(t, away.Name)
	test.Equal(t, "the cards have the same GID", homeGIDs[0].Addr == awayGIDs[0].Addr, false)
	pod := guest.NewPod(t)
	path := pod.NetNS
	guest.JoinCgroup(t, pod.PID, podCgroup)
	name := away.Name
	if guest.KernelAtLeast(7, 3) {
		name = home.Name
	}
	guest.Move(t, away.Index, path, name)

	for _, args := range finiteCommands {
		with := func(more ...string) []string { return append(more, args...) }
		status, stdout, stderr := invoke(t, args...)
		test.Equal(t, fmt.Sprint(args, ": status"), status, exitOK)
		test.Contains(t, stderr, "mode is exclusive", "namespaces: "+name+".")
		test.Equal(t, fmt.Sprint(args, " speaks of namespaces"), strings.Contains(stdout, "NETNS"), false)

		test.Contains(t, succeed(t, with("-netns", "all")...), home.Name, name, path, podUID)
		test.Contains(t, succeed(t, with("-netns", "all", "-json")...), `"netns"`, path, podUID)
		test.Contains(t, succeed(t, with("-netns", path)...), name)

		// A PCI address chooses its own device, whatever else has the name.
		onlyHome := succeed(t, append(with("-netns", "all"), home.PCIAddress)...)
		test.Equal(t, fmt.Sprint(args, " of the host's card shows the pod"), strings.Contains(onlyHome, path), false)
		test.Contains(t, onlyHome, home.Name)
		onlyAway := succeed(t, append(with("-netns", "all", "-json"), away.PCIAddress)...)
		matches(t, onlyAway, fmt.Sprintf(`index": ?%d,\s*"(device_name|name|netns)"`, away.Index))
		onlyAway = succeed(t, append(with("-netns", "all"), away.PCIAddress)...)
		test.Equal(t, fmt.Sprint(args, " of the pod's card shows the host"), strings.Contains(onlyAway, " host") || strings.Contains(onlyAway, home.PCIAddress), false)
	}

	const both = `^DEVICE .* NETNS +NETNS POD\n`
	inPod := " " + path + " +" + podUID + `\n`
	matches(t, succeed(t, "show", "-netns", "all", home.Name, name), both+`.* `+home.PCIAddress+` .* host +-\n.* `+away.PCIAddress+` .*`+inPod+`$`)
	matches(t, succeed(t, "show", "-netns", path), `^DEVICE .*\n`+name+` .* `+away.PCIAddress+` .*\n$`)
	matches(t, succeed(t, "qps", "-netns", "all", "-pid", fmt.Sprint(os.Getpid())), both+`.* 1000 .* host +-\n(.* 200[01] .*`+inPod+`){2}$`)
	tables := decode[gidsReport](t, "gids", "-netns", "all").Devices
	test.Equal(t, "GIDs", fmt.Sprint(tables[0].Ports[0].GIDs, tables[1].Ports[0].GIDs), fmt.Sprint(homeGIDs, awayGIDs))

	// A container that sees the host's processes need not be in the host's network.
	outsider := commandProcess(t, "gids", "-netns", "all")
	outsider.Env, outsider.Stderr = append(outsider.Env, keepRoot+"=1"), os.Stderr
	outsider.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	test.Equal(t, "GIDs from a third namespace", string(test.Must(outsider.Output())(t)), succeed(t, "gids", "-netns", "all"))
}

func gidsOf(t *testing.T, device string) []gidEntry {
	return decode[gidsReport](t, "gids", "-netns", "all", device).Devices[0].Ports[0].GIDs
}

func TestAdapterWatchFollowsACardIntoAPodAndBack(t *testing.T) {
	rdmatest.ExclusiveMode(t)
	card := rdmatest.NewCard(t, rdmatest.MLX5InfiniBand)
	pod := guest.NewPod(t)
	path := pod.NetNS
	text, stream := startAsRoot(t, "watch", "-netns", "all", "-interval", "50ms"), startAsRoot(t, "-netns", "all", "watch", "-json", "-interval", "50ms")
	expect := func(line, object string) {
		t.Helper()
		text.until(`\d  ` + line)
		stream.until(object)
	}
	expect("watching for changes", `"synced"`)
	guest.Move(t, card.Index, path, "")
	expect(card.Name+" removed", `"removed"`)
	expect(card.Name+" in "+path+" added", `"added".*"path":"`+path)
	guest.JoinCgroup(t, pod.PID, podCgroup)
	inPod := card.Name + " in " + path + ` \(pod ` + podUID + `\) `
	expect(inPod+"changed pod", `"type":"pod".*`+podUID)

	// A command that reads the pod's namespace alone must not keep the card there.
	rates := startAsRoot(t, "rates", "-netns", path, "-interval", "200ms")
	rates.until(card.Name)
	pod.Stop()
	rates.until("no longer names")
	expect(card.Name+" in .* removed", `"removed"`)
	expect(card.Name+" added", `"added".*"name":"`+card.Name+`","node_type"`)
	text.stop(os.Interrupt)
	stream.stop(os.Interrupt)
}

func TestAdapterCardInAHiddenNamespace(t *testing.T) {
	rdmatest.ExclusiveMode(t)
	card := rdmatest.NewCard(t, rdmatest.MLX5InfiniBand)
	path := addNetNS(t, "blue")
	guest.Move(t, card.Index, path, "")
	status, _, stderr := invoke(t, "show", card.Name)
	test.Equal(t, "status for a device that is elsewhere", status, exitFailure)
	test.Contains(t, stderr, "namespaces: "+card.Name+".", "-netns all")
	test.Contains(t, succeed(t, "gids", "-netns", "all"), card.Name, "netns/blue")

	// From here on, only a descriptor holds the namespace.
	ns := test.Must(os.Open(path))(t)
	defer ns.Close()
	guest.IP(t, "netns delete blue")
	status, stdout, stderr := invoke(t, "-netns", "all")
	test.Equal(t, "status and output", fmt.Sprint(status, stdout), "0")
	test.Contains(t, stderr, "no process or bind mount shows: "+card.Name, "no RDMA devices in the network namespaces that were read")
}

// ip netns exec gives the command the sysfs of the namespace, as a pod has.
func TestAdapterRatesInASharedModePod(t *testing.T) {
	card := rdmatest.NewCard(t, rdmatest.MLX5InfiniBand)
	card.SetCounter(t, 1, "link_downed", 255)
	addNetNS(t, "pod")
	inPod := func(args ...string) string {
		cmd := commandProcess(t, args...)
		inside := exec.Command("ip", append([]string{"netns", "exec", "pod", cmd.Path}, args...)...)
		inside.Env = cmd.Env
		return string(test.Must(inside.CombinedOutput())(t))
	}
	matches(t, inPod("rates", "-count", "1"), card.Name+` +1 +ACTIVE .* \? +cannot see the link's faults`)
	test.Equal(t, "notes of show", strings.Count(inPod("show"), "cannot see standard_counters"), 1)
	test.Equal(t, "notes on the host", strings.Contains(succeed(t, "rates", "-count", "1"), "cannot see"), false)
}
