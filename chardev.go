package rdmanl

import (
	"errors"
	"os"
	"syscall"
)

// A Chardev is a character device under /dev/infiniband.
type Chardev struct {
	// Name is the file's name, such as "uverbs0".
	Name string
	// ABI is the version of its interface.
	ABI uint64
	// Dev is its dev_t, as stat reports it in st_rdev.
	Dev uint64
	// DriverID is the kernel's RDMA_DRIVER_* number. It is zero except for
	// "uverbs", and some drivers omit it there too.
	DriverID uint32
}

// ChardevReq is the argument of [Conn.Chardev].
type ChardevReq struct {
	// DevIndex selects the device. Nil asks for a node of the whole host.
	DevIndex *uint32
	// PortIndex selects a port. Zero asks for the device's own node.
	PortIndex uint32
	// ChardevType is "uverbs" for a device, "umad" for a port, or "rdma_cm"
	// for the host. It has 1 to 31 bytes.
	ChardevType string
}

// Chardev returns a character device. It needs no privilege, yet makes the
// kernel load the module that provides that type.
func (c *Conn) Chardev(req ChardevReq) (Chardev, error) {
	const usage = `"uverbs" takes a device, "umad" a device and a port, "rdma_cm" neither`
	r := &request{op: "get chardev " + printable(req.ChardevType), cmd: cmdGetChardev, explain: causes{
		syscall.EOPNOTSUPP: because(errors.ErrUnsupported, "there is no such node (is its module installed? %s)", usage),
		syscall.EINVAL:     because(os.ErrInvalid, "wrong use of PortIndex (%s)", usage),
	}.explain}
	switch {
	case req.DevIndex == nil && req.PortIndex != 0:
		return Chardev{}, r.refuse("PortIndex needs a DevIndex")
	case req.PortIndex != 0:
		r.op, r.attrs = r.op+" of", onPort(*req.DevIndex, req.PortIndex)
	case req.DevIndex != nil:
		r.op, r.attrs = r.op+" of", onDevice(*req.DevIndex)
	}
	if err := r.addName(attrChardevType, chardevTypeRule, req.ChardevType); err != nil {
		return Chardev{}, err
	}
	return read(c, r, decodeChardev)
}

func decodeChardev(d *decoder, b []byte) (c Chardev) {
	d.require(b, attrChardevName)
	for w := d.walk(b); w.next(); {
		switch w.typ() {
		case attrChardevName:
			c.Name = w.string()
		case attrChardevABI:
			c.ABI = w.u64()
		case attrChardev:
			c.Dev = w.u64()
		case attrUverbsDriverID:
			c.DriverID = w.u32() // The header says u64.
		}
	}
	return c
}
