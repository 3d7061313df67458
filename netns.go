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
// name must be free in every namespace, and others can see it before the move. A Conn
// that was opened in another namespace than the process's also needs CAP_SYS_ADMIN.
func (c *Conn) SetNetNS(req SetNetNSReq) error {
	r := moveRequest(req)
	if req.DevName != "" {
		if err := r.addName(attrDevName, renameRule, req.DevName); err != nil {
			return err
		}
	}
	dialer, err := c.pool.Dialer()
	if err != nil {
		return c.diagnose(r, err)
	}
	// The move goes on if the call is cancelled, and by then the caller may have
	// closed its descriptor. So it works with a copy.
	target, err := dialer.Retain(req.NetNSFD)
	if err != nil {
		return c.diagnose(r, err)
	}
	req.NetNSFD = int(target.Fd())

	// The steps may start after a cancelled call has returned, or never. Whichever
	// side sets claimed first closes target.
	var claimed atomic.Bool
	err = c.runToEnd(r, func(c *Conn) error {
		if claimed.Swap(true) {
			return nil
		}
		defer target.Close()
		// The kernel looks for the device in the sending thread's namespace.
		return dialer.Enter(func() error { return c.move(req) })
	})
	if !claimed.Swap(true) {
		_ = target.Close() // Nothing was written, so nothing can be lost.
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
		return c.diagnose(r, c.roundTrip(r, nlsock.Ack, nil))
	}
	if req.DevName == "" {
		return send("")
	}

	before, err := readBare(c, deviceRequest(req.DevIndex), decodeDevice)
	if err != nil {
		return err
	}
	if err := send(req.DevName); err != nil {
		return err
	}
	if _, err := readBare(c, deviceRequest(req.DevIndex), decodeDevice); errors.Is(err, syscall.EINVAL) {
		return nil // The device has left this namespace.
	}

	// The device is still here. Before Linux 7.3, nldev_set_doit takes the name
	// and ignores the namespace, so the move needs a request of its own. On a later
	// kernel the destination must be this namespace, and the request does nothing.
	err = send("")
	var failure *Error
	if !errors.As(err, &failure) {
		return err
	}
	undo := &request{op: "rename", cmd: cmdSet, attrs: onDevice(req.DevIndex).string(attrDevName, before.Name)}
	if err := c.diagnose(undo, c.roundTrip(undo, nlsock.Ack, nil)); err != nil && !errors.Is(err, os.ErrNotExist) {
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
