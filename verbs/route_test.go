package verbs

import (
	"errors"
	"net/netip"
	"os"
	"testing"
)

func TestRouteFindsItsSource(t *testing.T) {
	addr := func(s string) netip.Addr { a, _ := netip.ParseAddr(s); return a }
	gids := []GID{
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
		{"", "239.0.0.1", 2},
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
