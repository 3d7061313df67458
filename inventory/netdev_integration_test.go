//go:build linux && integration

package inventory_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/inventory"
)

// linkOn gives the rate in Gb/s and the bond of the device that addRXE made on a netdev.
func linkOn(t *testing.T, netdev string) string {
	d := snapshot(t, openHost(t, inventory.Config{Filter: only("on_" + netdev)}))[0]
	test.Check(t, d.Err)
	p := d.Ports[0]
	if p.Rate == nil {
		return "down"
	}
	return fmt.Sprint(float64(*p.Rate)/1e9, p.Bond)
}

func wantLink(t *testing.T, netdev, want string) {
	t.Helper()
	test.Eventually(t, "the link on "+netdev+" is "+want, func() bool { return linkOn(t, netdev) == want })
}

// addBond makes lag0 of the veths m0, m1 and m2, of 10 Gb/s each. Their peers are q0, q1 and q2.
func addBond(t *testing.T, mode string) {
	addLinks(t, "lag0 up type bond miimon 10 mode "+mode)
	for i := range 3 {
		addLinks(t, fmt.Sprintf("m%d master lag0 type veth peer name q%[1]d", i))
		guest.IP(t, fmt.Sprintf("link set q%d up", i))
	}
}

const (
	allUp  = " &{lag0 [{m0 true} {m1 true} {m2 true}]}"
	m2Down = " &{lag0 [{m0 true} {m1 true} {m2 false}]}"
)

func TestRateOfABond(t *testing.T) {
	for _, c := range []struct{ what, mode, netdev, whole, degraded string }{
		{"on a member", "balance-xor", "m0", "30", "20"},
		{"on the bond", "balance-rr", "lag0", "30", "20"},
		{"on a macvlan", "balance-xor", "above", "30", "20"},
		{"with standbys", "active-backup", "m0", "10", "10"},
	} {
		t.Run(c.what, func(t *testing.T) {
			addBond(t, c.mode)
			addLinks(t, "above up link lag0 type macvlan")
			addRXE(t, c.netdev)
			wantLink(t, c.netdev, c.whole+allUp)
			guest.IP(t, "link set q2 down")
			wantLink(t, c.netdev, c.degraded+m2Down)
		})
	}
}

func TestMembersThatABondCannotUse(t *testing.T) {
	addBond(t, "802.3ad") // Without a partner it uses one member.
	addRXE(t, "lag0")
	test.Eventually(t, "two members are left out", func() bool {
		link := linkOn(t, "lag0")
		return strings.HasPrefix(link, "10 ") && strings.Count(link, "false") == 2
	})
}

func TestBondThatIsDown(t *testing.T) {
	addBond(t, "balance-xor")
	addRXE(t, "m0")
	guest.IP(t, "link set lag0 down")
	wantLink(t, "m0", "10 &{lag0 [{m0 false} {m1 false} {m2 false}]}")
}

func TestRateOfMembersWithTheirOwnDevices(t *testing.T) {
	addBond(t, "balance-xor")
	addRXE(t, "m0", "m1")
	wantLink(t, "m0", "10"+allUp)
	wantLink(t, "m1", "10"+allUp)
}

// ib_get_eth_speed gives at most 100 Gb/s before Linux 6.6, and only InfiniBand's speeds.
func TestRateIsEthtools(t *testing.T) {
	guest.Require(t)
	tun := test.Must(os.OpenFile("/dev/net/tun", os.O_RDWR, 0))(t)
	t.Cleanup(func() { test.Check(t, tun.Close()) })
	request := test.Must(unix.NewIfreq("tap0"))(t)
	request.SetUint16(unix.IFF_TAP | unix.IFF_NO_PI)
	test.Check(t, unix.IoctlIfreq(int(tun.Fd()), unix.TUNSETIFF, request))
	guest.IP(t, "link set tap0 up")
	addRXE(t, "tap0")
	for _, megabits := range []uint32{1000, 25_000, 200_000, 800_000} {
		setSpeed(t, "tap0", megabits)
		wantLink(t, "tap0", fmt.Sprint(megabits/1000, " <nil>"))
	}
}

// setSpeed does what `ethtool -s` does.
func setSpeed(t *testing.T, netdev string, megabits uint32) {
	fd := test.Must(unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0))(t)
	defer unix.Close(fd)
	settings := struct { // struct ethtool_cmd
		cmd       uint32
		_         [8]byte
		speedLow  uint16
		_         [14]byte
		speedHigh uint16
		_         [14]byte
	}{cmd: unix.ETHTOOL_SSET, speedLow: uint16(megabits), speedHigh: uint16(megabits >> 16)}
	request := struct { // struct ifreq
		name [unix.IFNAMSIZ]byte
		data unsafe.Pointer
		_    [16]byte
	}{data: unsafe.Pointer(&settings)}
	copy(request.name[:], netdev)
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.SIOCETHTOOL, uintptr(unsafe.Pointer(&request))); errno != 0 {
		t.Fatal(errno)
	}
}
