package rdmanl

import (
	"cmp"
	"errors"
	"os"
	"syscall"
	"time"

	"github.com/rdmanl/rdmanl/internal/nlsock"
)

// NewLinkReq is the argument of [Conn.NewLink]. No field may be empty.
type NewLinkReq struct {
	// DevName names the new device: at most 63 bytes, without "/", "%" or NUL.
	DevName string
	// LinkType is "rxe" for soft-RoCE, or "siw" for soft-iWARP.
	LinkType string
	// NdevName is the netdev to run on, in the Conn's namespace: at most 15
	// bytes.
	NdevName string
}

// NewLink creates a software RDMA device on a netdev. The kernel does not say
// which index it gets: use [Conn.DeviceByName]. The device is made
// in the initial network namespace, wherever the netdev is.
//
// It needs CAP_NET_ADMIN, and makes the kernel load the driver if that is
// installed.
func (c *Conn) NewLink(req NewLinkReq) error {
	r := &request{op: "add link " + printable(req.DevName), cmd: cmdNewLink, explain: req.explain}
	if err := cmp.Or(
		r.addName(attrDevName, linkNameRule, req.DevName),
		r.addName(attrLinkType, linkTypeRule, req.LinkType),
		r.addName(attrNdevName, netdevRule, req.NdevName),
	); err != nil {
		return err
	}
	return c.runToEnd(r, func(c *Conn) error {
		// A namespace's rxe devices share a UDP socket, which Linux 7.3 opens
		// and closes without a lock. A NewLink that races with another NewLink
		// or a DelLink can get EPERM, so it is tried again.
		for _, pause := range []time.Duration{10 * time.Millisecond, 200 * time.Millisecond} {
			err := c.diagnose(r, c.roundTrip(r, nlsock.Ack, nil))
			if !errors.Is(err, syscall.EPERM) || errors.Is(err, os.ErrPermission) {
				return err
			}
			time.Sleep(pause)
		}
		return c.roundTrip(r, nlsock.Ack, nil)
	})
}

func (req NewLinkReq) explain(c *Conn, refusal *nlsock.KernelError) cause {
	switch refusal.Errno {
	case syscall.ENODEV:
		return because(os.ErrNotExist, "no netdev %q in this network namespace", req.NdevName)
	case syscall.ENFILE:
		return nameTaken(req.DevName)
	case syscall.EEXIST:
		return because(os.ErrExist, "netdev %q already has a device of type %q (use or delete that one)", req.NdevName, req.LinkType)
	case syscall.EPERM:
		if c.isAdmin() {
			return because(errors.ErrUnsupported,
				"the driver refuses netdev %q (for a VLAN, use its parent; rxe also needs UDP port 4791 to be free)", req.NdevName)
		}
	case syscall.EINVAL:
		cure := `the kernel's own types are "rxe" and "siw"`
		switch req.LinkType {
		case "rxe":
			cure = "load the rdma_rxe module"
		case "siw":
			cure = "load the siw module, and use an Ethernet netdev"
		}
		return because(errors.ErrUnsupported, "link type %q is not available (%s)", req.LinkType, cure)
	}
	return cause{}
}

// DelLinkReq is the argument of [Conn.DelLink].
type DelLinkReq struct {
	// DevIndex selects the device.
	DevIndex uint32
}

// DelLink removes a device made by [Conn.NewLink]. It needs CAP_NET_ADMIN.
//
// With siw, and with rxe before Linux 7.3, it waits until every process has
// closed the device. Use [Conn.WithContext] to limit the wait; the device is still
// removed once it is closed.
func (c *Conn) DelLink(req DelLinkReq) error {
	return c.write(&request{op: "delete link", cmd: cmdDelLink, attrs: onDevice(req.DevIndex), explain: causes{
		syscall.EINVAL: because(errors.ErrUnsupported, "only software devices, such as rxe and siw, can be deleted"),
	}.explain}, nlsock.Ack)
}
