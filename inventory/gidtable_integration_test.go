//go:build linux && integration

package inventory_test

import (
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/inventory"
)

func gidTableOf(t *testing.T, config inventory.Config, device string) *inventory.GIDTable {
	t.Helper()
	d := readParts(t, config, device, inventory.PartGIDTable)
	test.Equal(t, "unread", d.Unread, nil)
	return d.Ports[0].GIDTable
}

func wantUsable(t *testing.T, what string, config inventory.Config, device string, want bool) {
	t.Helper()
	test.Equal(t, "usable "+what, gidTableOf(t, config, device).Usable, want)
}

// addBareRXE adds devices on dummy interfaces that are up, and have a default GID and no address.
func addBareRXE(t *testing.T, netdevs ...string) {
	for _, name := range netdevs {
		addLinks(t, name+" type dummy")
		guest.IP(t, "link set "+name+" addrgenmode none", "link set "+name+" up")
	}
	addRXE(t, netdevs...)
}

func TestUsableGID(t *testing.T) {
	addBareRXE(t, "d0")
	var here inventory.Config
	h := openHost(t, here)
	test.Equal(t, "entries", len(test.Must(h.GIDs(t.Context(), "on_d0", 1))(t)), 1)
	test.Equal(t, "with only the default GID", gidTableOf(t, here, "on_d0"), &inventory.GIDTable{Size: 1024})

	addLinks(t, "vlan link d0 type vlan id 7")
	guest.IP(t, "link set vlan addrgenmode none", "link set vlan up", "address add 192.0.2.1/32 dev vlan")
	awaitGID(t, h, "on_d0", "vlan", "192.0.2.1")
	wantUsable(t, "on a VLAN", here, "on_d0", true)
	guest.IP(t, "link set vlan down")
	wantUsable(t, "on a VLAN that is down", here, "on_d0", false)
	test.Equal(t, "its usable entries", inventory.UsableGIDs(test.Must(h.GIDs(t.Context(), "on_d0", 1))(t)), nil)
	guest.IP(t, "link set vlan up", "address flush dev vlan")
	wantUsable(t, "without the address", here, "on_d0", false)

	guest.IP(t, "address add fe80::1/64 dev d0")
	awaitGID(t, h, "on_d0", "d0", "fe80::1")
	wantUsable(t, "with another link-local address", here, "on_d0", true)

	for err, kind := range map[error]inventory.UnreadKind{syscall.EIO: inventory.UnreadFailed, syscall.EAFNOSUPPORT: inventory.UnreadHidden} {
		h := openHost(t, inventory.Config{Filter: only("on_d0")})
		h.RemoveNetdevs(err)
		d := snapshot(t, h.WithParts(inventory.PartGIDTable))[0]
		test.Equal(t, "without addresses", []any{d.Ports[0].GIDTable == nil, d.Unread[0].Part, d.Unread[0].Kind}, []any{true, inventory.PartGIDTable, kind})
	}
}

func TestUsableGIDOfAPod(t *testing.T) {
	if role() != "" {
		wantUsable(t, "without privilege", inventory.Config{}, "on_d0", true)
		wantUsable(t, "without privilege, on a device of no pod", inventory.Config{}, "on_d2", false)
		return
	}
	addBareRXE(t, "d0", "d1", "d2")
	host, p, twin, bare := openHost(t, inventory.Config{}), newPod(t), newPod(t), newPod(t)
	bare.add("net1", "link d0 type macvlan")
	for pod, lower := range map[*pod]string{p: "d0", twin: "d1"} {
		pod.add("net1", "link "+lower+" type macvlan")
		pod.ip("link set net1 addrgenmode none")
		pod.ip("link set net1 up")
		pod.ip("address add 192.0.2.1/32 dev net1")
		awaitGID(t, host, "on_"+lower, "net1", "192.0.2.1")
	}
	wantUsable(t, "in the pod", p.config(), "on_d0", true)
	wantUsable(t, "on the host", inventory.Config{}, "on_d0", false)
	wantUsable(t, "in a pod with the same name", bare.config(), "on_d0", false)
	wantUsable(t, "in a pod with the same name and address on another device", twin.config(), "on_d0", false)
	p.runAsNobody("pod")
}
