//go:build linux && integration

package inventory_test

import (
	"fmt"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmatest"
)

// readParts returns a device that was read without a failure.
func readParts(t *testing.T, config inventory.Config, name string, parts inventory.Part) inventory.Device {
	t.Helper()
	config.Filter = only(name)
	d := snapshot(t, openHost(t, config).WithParts(parts))[0]
	test.Check(t, d.Err)
	return d
}

func netdevFacts(t *testing.T, device string) inventory.Port {
	t.Helper()
	return readParts(t, inventory.Config{}, device, inventory.PartNetdev|inventory.PartIPoIB).Ports[0]
}

func TestMTUIsThatOfVerbs(t *testing.T) {
	guest.Require(t)
	dev := rdmatest.New(t)
	verbs := dev.Open(t)
	for _, netdevMTU := range []int{9000, 4192, 4096, 2144, 1500, 1120, 1024, 576, 68} {
		guest.IP(t, fmt.Sprint("link set ", dev.Netdev, " mtu ", netdevMTU))
		test.Equal(t, fmt.Sprint("MTU on ", netdevMTU), netdevFacts(t, dev.Name).MTU, test.Must(verbs.QueryPort())(t).MTU)
	}
	// rxe leaves room for only 80 bytes of headers, so verbs cannot tell where the limit is.
	guest.IP(t, "link set "+dev.Netdev+" mtu 4191")
	test.Equal(t, "MTU on 4191", netdevFacts(t, dev.Name).MTU, 2048)
}

func TestNetdevSetDownOrWithoutCarrier(t *testing.T) {
	addLinks(t, "near up type veth peer name far")
	addRXE(t, "near")
	for _, c := range []struct {
		command string
		up      bool
		ups     uint32
	}{{"far up", true, 1}, {"far down", true, 1}, {"far up", true, 2}, {"near down", false, 2}} {
		guest.IP(t, "link set "+c.command)
		p := netdevFacts(t, "on_near")
		test.Equal(t, c.command, []any{p.NetdevUp, p.CarrierUps}, []any{&c.up, c.ups})
	}
}

func TestSoftwareDeviceFollowsItsMemberOfABond(t *testing.T) {
	addBond(t, "balance-xor")
	addRXE(t, "m0")
	guest.IP(t, "link set m0 down", "link set m0 mtu 9000")
	p := netdevFacts(t, "on_m0")
	test.Equal(t, "state, NetdevUp and MTU", []any{p.State, p.NetdevUp, p.MTU}, []any{rdmanl.PortStateDown, test.Ptr(false), 4096})
}

func TestNodeMissingFromDev(t *testing.T) {
	guest.Require(t)
	dev := rdmatest.New(t)
	uverbs := func() inventory.Node { return readParts(t, inventory.Config{}, dev.Name, inventory.PartNodes).Nodes[0] }
	node := uverbs()
	test.Equal(t, "missing at first", node.Missing, false)
	test.Check(t, os.Rename(node.Path, node.Path+".saved"))
	t.Cleanup(func() { test.Check(t, os.Rename(node.Path+".saved", node.Path)) })
	test.Equal(t, "missing without a file", uverbs().Missing, true)
	for _, c := range []struct {
		what        string
		mode, minor uint32
		missing     bool
	}{
		{"another device's node", unix.S_IFCHR, node.Minor + 1, true},
		{"a block device", unix.S_IFBLK, node.Minor, true},
		{"a plain file", unix.S_IFREG, node.Minor, true},
		{"a node made by hand", unix.S_IFCHR, node.Minor, false},
	} {
		test.Check(t, unix.Mknod(node.Path, c.mode, int(unix.Mkdev(node.Major, c.minor))))
		test.Equal(t, "missing with "+c.what, uverbs().Missing, c.missing)
		test.Check(t, os.Remove(node.Path))
	}
}
