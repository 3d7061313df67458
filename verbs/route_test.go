package verbs

import (
	"errors"
	"net/netip"
	"os"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
)

func TestRouteFindsItsSource(t *testing.T) {
	addr := func(s string) netip.Addr { a, _ := netip.ParseAddr(s); return a }
	gids := []GID{ // a hand-built table
		{Index: 0, Addr: addr("fe80::1")},
		{Index: 2, Addr: addr("192.0.2.1")},
		{Index: 3, Addr: addr("192.0.2.2")},
		{Index: 7, Addr: addr("2001:db8::1")},
		{Index: 256, Addr: addr("192.0.2.3")},
	}
	const refused = -1
	for _, tc := range []struct {
		src, dst string
		want     int
	}{
		{"", "192.0.2.9", 2},
		{"", "192.0.2.2", 3},
		{"::ffff:192.0.2.2", "192.0.2.9", 3},
		{"", "2001:db8::9", 7},
		{"", "fe80::9%eth0", 0},
		{"fe80::1", "2001:db8::9", 0},
		{"", "239.0.0.1", 2},
		{"", "ff02::1", 7},
		{"", "169.254.0.9", refused},
		{"192.0.2.9", "192.0.2.1", refused},
		{"192.0.2.1", "2001:db8::9", refused},
		{"192.0.2.3", "192.0.2.9", refused}, // its index does not fit the kernel's byte
		{"", "0.0.0.0", refused},
		{"", "", refused},
	} {
		dest, err := Route{Src: addr(tc.src), Dst: addr(tc.dst)}.resolve(gids)
		got := int(dest.gidIndex)
		if errors.Is(err, os.ErrInvalid) {
			got = refused
		}
		if got != tc.want {
			t.Errorf("from %q to %q: got index %d (%v), want %d", tc.src, tc.dst, got, err, tc.want)
		}
	}
}

func TestGroupFallsBackToALinkLocalSource(t *testing.T) {
	gids := []GID{{Index: 1, Addr: netip.MustParseAddr("192.0.2.1")}, {Index: 4, Addr: netip.MustParseAddr("fe80::1")}}
	test.Equal(t, "the index", test.Must(Route{Dst: netip.MustParseAddr("ff15::1")}.resolve(gids))(t).gidIndex, 4)
	test.ErrorIs(t, "a global peer", test.ErrOf(Route{Dst: netip.MustParseAddr("2001:db8::9")}.resolve(gids)), os.ErrInvalid)
}

func TestRouteEncoding(t *testing.T) {
	gids := []GID{{Index: 255, Addr: netip.MustParseAddr("192.0.2.1")}}
	route := Route{Dst: netip.MustParseAddr("192.0.2.9"), TrafficClass: 8, FlowLabel: 0xfffff}
	for given, want := range map[uint8]uint8{0: 64, 3: 3} {
		route.HopLimit = given
		dest := test.Must(route.resolve(gids))(t)
		test.Equal(t, "the ib_uverbs_qp_dest", bytesOf(&dest), build(t, 32, fields{
			10: []byte{0xff, 0xff, 192, 0, 2, 9}, 16: uint32(0xfffff), 24: []byte{255, want, 8}, 30: []byte{1, 1},
		}))
	}
	route.FlowLabel++
	test.ErrorIs(t, "a flow label of 21 bits", test.ErrOf(route.resolve(gids)), os.ErrInvalid)
}
