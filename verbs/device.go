package verbs

import (
	"encoding/binary"
	"net/netip"

	"github.com/rdmanl/rdmanl"
)

const (
	rxePort = 1    // an rxe device has one port
	maxGIDs = 1024 // and this many slots in its GID table
)

// DeviceAttr holds a device's identity, limits and optional features.
type DeviceAttr struct {
	NodeGUID, SysImageGUID rdmanl.GUID

	// The greatest number of objects of each kind.
	MaxPD, MaxMR, MaxMW, MaxCQ, MaxQP, MaxSRQ, MaxAH, MaxMulticastGroups int

	MaxMRSize   uint64 // bytes in a region
	MaxCQE      int    // entries in a CQ
	MaxQPWR     int    // requests in either queue of a QP
	MaxSGE      int    // SGEs in a QP's request
	MaxSRQWR    int    // requests in an SRQ
	MaxSRQSGE   int    // SGEs in an SRQ's request
	MaxRdAtomic int    // reads and atomics in flight on a QP

	// Whether the kernel has [Batch.AtomicWrite] and [Batch.Flush]. Linux 5.10 and
	// 6.1 have neither, and 6.12 has both.
	AtomicWrite, Flush bool
}

// QueryDevice returns the device's attributes.
func (c *Context) QueryDevice() (attr DeviceAttr, err error) {
	err = orZero(c).withControl("query device", func() error {
		attr, err = c.queryDevice()
		return err
	})
	return attr, err
}

func (c *Context) queryDevice() (DeviceAttr, error) {
	var resp queryDeviceResp
	err := c.command(cmdQueryDeviceEx, buffers{in: make([]byte, 8), out: bytesOf(&resp)})
	return resp.decode(), err
}

func (resp *queryDeviceResp) decode() DeviceAttr {
	const capFlush = capFlushGlobal | capFlushPersistent
	return DeviceAttr{
		NodeGUID:           rdmanl.GUID(binary.BigEndian.Uint64(resp.nodeGUID[:])),
		SysImageGUID:       rdmanl.GUID(binary.BigEndian.Uint64(resp.sysImageGUID[:])),
		MaxPD:              int(resp.maxPD),
		MaxMR:              int(resp.maxMR),
		MaxMW:              int(resp.maxMW),
		MaxCQ:              int(resp.maxCQ),
		MaxQP:              int(resp.maxQP),
		MaxSRQ:             int(resp.maxSRQ),
		MaxAH:              int(resp.maxAH),
		MaxMulticastGroups: int(resp.maxMcastGrp),
		MaxMRSize:          resp.maxMRSize,
		MaxCQE:             int(resp.maxCQE),
		MaxQPWR:            int(resp.maxQPWR),
		MaxSGE:             int(resp.maxSGE),
		MaxSRQWR:           int(resp.maxSRQWR),
		MaxSRQSGE:          int(resp.maxSRQSGE),
		MaxRdAtomic:        int(resp.maxQPRdAtom),
		AtomicWrite:        resp.capFlags&capAtomicWrite != 0,
		Flush:              resp.capFlags&capFlush == capFlush,
	}
}

// PortAttr describes a port.
type PortAttr struct {
	State     rdmanl.PortState
	PhysState rdmanl.PhysState

	MTU            int    // payload bytes in a packet, as the netdev's MTU allows
	MaxMTU         int    // the largest MTU that the port supports
	MaxMessage     uint32 // bytes in a message
	GIDTableLen    int    // slots in the GID table, used or not
	QKeyViolations uint32 // datagrams dropped for a wrong Q_Key
}

// QueryPort returns the attributes of the device's only port.
func (c *Context) QueryPort() (attr PortAttr, err error) {
	err = orZero(c).withControl("query port", func() error {
		attr, err = c.queryPort()
		return err
	})
	return attr, err
}

func (c *Context) queryPort() (PortAttr, error) {
	var resp queryPortResp
	err := c.command(cmdQueryPort, buffers{in: bytesOf(&queryPortCmd{port: rxePort}), out: bytesOf(&resp)})
	return resp.decode(), err
}

func (resp *queryPortResp) decode() PortAttr {
	return PortAttr{
		State:          rdmanl.PortState(resp.state),
		PhysState:      rdmanl.PhysState(resp.physState),
		MTU:            mtuBytes(resp.activeMTU),
		MaxMTU:         mtuBytes(resp.maxMTU),
		MaxMessage:     resp.maxMsgSize,
		GIDTableLen:    int(resp.gidTableLen),
		QKeyViolations: resp.qkeyViolations,
	}
}

// The kernel numbers the MTUs 256 to 4096 from 1 to 5.
const maxMTUCode = 5

func mtuBytes(code uint8) int {
	if code == 0 || code > maxMTUCode {
		return 0
	}
	return 128 << code
}

func mtuCode(bytes int) (uint8, error) {
	for code := uint8(1); code <= maxMTUCode; code++ {
		if mtuBytes(code) == bytes {
			return code, nil
		}
	}
	return 0, invalid("MTU is %d, not 256, 512, 1024, 2048 or 4096", bytes)
}

// A GID is an entry of the port's GID table. On RoCE it is an IP address of the
// port's netdev.
type GID struct {
	Index  int        // its slot in the table, which can have holes
	Addr   netip.Addr // IPv4 addresses are unmapped
	Netdev uint32     // the index of its netdev
}

// GIDs returns the entries of the GID table that are in use, in order.
func (c *Context) GIDs() (gids []GID, err error) {
	err = orZero(c).withControl("query GIDs", func() error {
		gids, err = c.gids()
		return err
	})
	return gids, err
}

func (c *Context) gids() ([]GID, error) {
	var (
		entries [maxGIDs]gidEntry
		count   uint64
		call    ioctlCall
	)
	call.addAttr(attrGIDEntrySize, 8, uint64(len(bytesOf(&entries[0]))))
	call.addOutput(attrGIDEntries, bytesOf(&entries))
	call.addOutput(attrGIDCount, bytesOf(&count))
	if err := call.run(c.fd, methodQueryGIDTable); err != nil {
		return nil, err
	}
	gids := make([]GID, min(count, maxGIDs))
	for i, entry := range entries[:len(gids)] {
		gids[i] = GID{Index: int(entry.index), Addr: gidAddr(entry.gid), Netdev: entry.ifindex}
	}
	return gids, nil
}

// gidAddr decodes a GID. An unset one becomes the zero Addr.
func gidAddr(gid [16]byte) netip.Addr {
	if gid == [16]byte{} {
		return netip.Addr{}
	}
	return netip.AddrFrom16(gid).Unmap()
}
