//go:build integration && linux

package kernel

import (
	"context"
	"slices"
	"testing"

	"github.com/rdmanl/rdmanl/internal/nlsock"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/wire"
)

// A plainDump takes one dump at the kernel's word, as other tools do, so that a
// test can show what that loses. Its numbers are those of rdma_netlink.h.
type plainDump struct {
	cmd   uint16
	table uint16 // the attribute that holds the entries, or 0 if a message is one entry
	id    uint16
}

var (
	plainDevices = plainDump{cmd: 1, id: 1}
	plainQPs     = plainDump{cmd: 10, table: 19, id: 21}
	plainCQs     = plainDump{cmd: 12, table: 35, id: 61}
)

// ids dumps a device's objects while m meddles.
func (p plainDump) ids(t *testing.T, m meddler, dev uint32) (ids []uint32) {
	t.Helper()
	const nldev, attrDevIndex = 5 << 10, 1
	m.Dialer = test.Must(nlsock.NewDialer(0))(t)
	pool := test.Must(nlsock.NewPool(m))(t)
	defer pool.Close()
	e := pool.Start(context.Background(), &nlsock.Request{
		Type: nldev | p.cmd, Answer: nlsock.Dump, Attrs: wire.JoinAttrs(wire.U32(attrDevIndex, dev)),
	})
	defer e.Close()
	find := func(b []byte, typ uint16) []byte {
		all := wire.SplitAttrs(b)
		return all[slices.IndexFunc(all, func(a wire.Attr) bool { return a.Type&^wire.NestedBit == typ })].Value
	}
	for e.Next() {
		entries := []wire.Attr{{Value: e.Payload()}}
		if p.table != 0 {
			entries = wire.SplitAttrs(find(e.Payload(), p.table))
		}
		for _, entry := range entries {
			ids = append(ids, wire.Native.Uint32(find(entry.Value, p.id)))
		}
	}
	test.Check(t, e.Err())
	return ids
}
