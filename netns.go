package rdmanl

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"syscall"

	"github.com/rdmanl/rdmanl/internal/nlsock"
)

// SetNetNSReq is the argument of [Conn.SetNetNS].
type SetNetNSReq struct {
	// DevIndex selects the device.
	DevIndex uint32
	// NetNSFD is an open descriptor of the destination. Unlike in [Config],
	// zero is descriptor 0.
	NetNSFD int
	// DevName is the device's name there, as for [RenameReq]. Empty keeps the
	// name.
	DevName string
}

// SetNetNS moves a device from the Conn's network namespace to another, and
// renames it if asked. On failure the device keeps both its namespace and its
// name. Processes that have the device open lose it. No event is sent. While the
// device has a sub-device, the kernel waits for that to be deleted.
//
// It needs CAP_NET_ADMIN, exclusive mode (see [Conn.SetNetNSMode]) and a driver
// that can move: most hardware, rxe from Linux 7.3, never siw. Before 7.3 the
// name must be free in every namespace. A Conn that was opened in another
// namespace than the process's also needs CAP_SYS_ADMIN.
func (c *Conn) SetNetNS(req SetNetNSReq) error {
	r := moveRequest(req)
	if req.DevName != "" {
		if err := r.addName(attrDevName, renameRule, req.DevName); err != nil {
			return err
		}
	}
	dialer, err := c.pool.Dialer()
	if err != nil {
		return c.fail(r, err)
	}
	// A move can outlast a cancelled call, and then the caller's descriptor.
	target, err := dialer.Retain(req.NetNSFD)
	if err != nil {
		return c.fail(r, err)
	}
	req.NetNSFD = int(target.Fd())

	var claimed atomic.Bool // by whoever will close target
	err = c.change(r, func(c *Conn) error {
		if claimed.Swap(true) {
			return nil
		}
		defer target.Close()
		// The kernel looks for the device in the sending thread's namespace.
		return dialer.Enter(func() error { return c.move(req) })
	})
	if !claimed.Swap(true) {
		_ = target.Close() // Only ever read.
	}
	return err
}

func (c *Conn) move(req SetNetNSReq) error {
	send := func(name string) error {
		r := moveRequest(req)
		r.attrs = r.attrs.u32(attrNetNSFD, uint32(req.NetNSFD))
		if name != "" {
			r.attrs = r.attrs.string(attrDevName, name)
		}
		return c.send(r, nlsock.Ack)
	}
	if req.DevName == "" {
		return send("")
	}

	before, err := ask(c, deviceRequest(req.DevIndex), decodeDevice)
	if err != nil {
		return c.fail(moveRequest(req), err)
	}
	if err := send(req.DevName); err != nil {
		return err
	}
	if _, err := ask(c, deviceRequest(req.DevIndex), decodeDevice); errors.Is(err, syscall.EINVAL) {
		return nil // It has left.
	}

	// A kernel that cannot do both at once has only renamed it. To any other,
	// the device is already where it should be, and this does nothing.
	err = send("")
	var failure *Error
	if !errors.As(err, &failure) {
		return err
	}
	undo := &request{op: "rename", cmd: cmdSet, attrs: onDevice(req.DevIndex).string(attrDevName, before.Name)}
	if err := c.send(undo, nlsock.Ack); err != nil && !errors.Is(err, os.ErrNotExist) {
		failure.Op += fmt.Sprintf(" (now named %q, since restoring %q failed: %v)", req.DevName, before.Name, errors.Unwrap(err))
	}
	return failure
}

func moveRequest(req SetNetNSReq) *request {
	return &request{op: "move", cmd: cmdSet, attrs: onDevice(req.DevIndex), explain: req.explain}
}

func (req SetNetNSReq) explain(c *Conn, refusal *nlsock.KernelError) cause {
	switch refusal.Errno {
	case syscall.ENODEV:
		return noDevice
	case syscall.EEXIST:
		if req.DevName == "" {
			return because(os.ErrExist, "its name is taken in the destination (set DevName)")
		}
		return nameTaken(req.DevName)
	case syscall.EOPNOTSUPP:
		sys, err := c.Sys()
		if err != nil {
			return cause{}
		}
		if sys.NetNSShared {
			return because(errors.ErrUnsupported, "devices cannot move in shared namespace mode (select exclusive mode with SetNetNSMode)")
		}
		return because(errors.ErrUnsupported, "the driver cannot move a device between namespaces (rxe can from Linux 7.3)")
	}
	return cause{}
}
