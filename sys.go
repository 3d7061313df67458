package rdmanl

import (
	"syscall"

	"github.com/rdmanl/rdmanl/internal/nlsock"
)

// Sys holds the settings of the whole RDMA subsystem. A field is false if the
// kernel does not report it.
type Sys struct {
	// NetNSShared reports whether every network namespace sees every device.
	// Otherwise each device belongs to one.
	NetNSShared bool
	// PrivilegedQKey reports whether unprivileged processes, too, may use
	// privileged Q_Keys.
	PrivilegedQKey bool
	// Monitor reports whether the kernel sends events (Linux 6.12).
	Monitor bool
	// CopyOnFork reports whether fork copies pinned pages, which makes
	// ibv_fork_init unnecessary. The kernel reports it from Linux 5.13.
	CopyOnFork bool
}

// Sys returns the subsystem's settings. It needs no privilege and no device.
func (c *Conn) Sys() (Sys, error) {
	return read(c, &request{op: "get system settings", cmd: cmdSysGet}, decodeSys)
}

func decodeSys(d *decoder, b []byte) (s Sys) {
	d.require(b, attrSysNetNSMode)
	for w := d.walk(b); w.next(); {
		switch w.typ() {
		case attrSysNetNSMode:
			s.NetNSShared = w.bool()
		case attrSysPrivilegedQKeyMode:
			s.PrivilegedQKey = w.bool()
		case attrSysMonitorMode:
			s.Monitor = w.bool()
		case attrSysCopyOnFork:
			s.CopyOnFork = w.bool()
		}
	}
	return s
}

// SetNetNSModeReq is the argument of [Conn.SetNetNSMode].
type SetNetNSModeReq struct {
	// NetNSShared selects shared mode; false selects exclusive mode.
	NetNSShared bool
}

// SetNetNSMode sets [Sys.NetNSShared] for the whole host. A change fails with
// EBUSY while any network namespace but the initial one exists. It needs
// CAP_NET_ADMIN.
func (c *Conn) SetNetNSMode(req SetNetNSModeReq) error {
	return c.write(&request{
		op: "set namespace mode", cmd: cmdSysSet, attrs: attrs{}.bool(attrSysNetNSMode, req.NetNSShared),
		explain: causes{syscall.EBUSY: because(nil,
			"another network namespace exists (remove them all, or boot with ib_core.netns_mode set)")}.explain,
	}, nlsock.Ack)
}

// SetPrivilegedQKeyModeReq is the argument of [Conn.SetPrivilegedQKeyMode].
type SetPrivilegedQKeyModeReq struct {
	// PrivilegedQKey lets unprivileged processes use privileged Q_Keys; false
	// keeps those for processes with CAP_NET_RAW.
	PrivilegedQKey bool
}

// SetPrivilegedQKeyMode sets [Sys.PrivilegedQKey] for the whole host. It needs
// CAP_NET_ADMIN, and a kernel that has the setting, as all from 6.12 do.
func (c *Conn) SetPrivilegedQKeyMode(req SetPrivilegedQKeyModeReq) error {
	return c.write(&request{
		op: "set privileged Q_Key mode", cmd: cmdSysSet, attrs: attrs{}.bool(attrSysPrivilegedQKeyMode, req.PrivilegedQKey),
		explain: causes{syscall.EINVAL: oldKernel}.explain,
	}, nlsock.Ack)
}
