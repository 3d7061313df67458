package netdev

import (
	"encoding/binary"
	"testing"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/rdmanl/rdmanl/internal/test"
)

// No guest has netvsc, so its VF is built by hand: a master, and no kind.
func TestHandBuiltVFOnHyperV(t *testing.T) {
	for flags, want := range map[uint32]bool{unix.IFF_UP | unix.IFF_SLAVE: true, unix.IFF_UP: false} {
		header := make([]byte, unix.SizeofIfInfomsg)
		binary.NativeEndian.PutUint32(header[8:], flags)
		attrs := netlink.NewAttributeEncoder()
		attrs.Uint32(unix.IFLA_MASTER, 2)
		vf := test.Must(decodeLink(append(header, test.Must(attrs.Encode())(t)...), ownNamespace))(t)
		test.Equal(t, "it counts as a member of a bond", vf.bonded, want)
	}
}
