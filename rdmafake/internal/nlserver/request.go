package nlserver

import (
	"strings"
	"syscall"

	"github.com/rdmanl/rdmanl/internal/nldev"
	"github.com/rdmanl/rdmanl/internal/wire"
	"github.com/rdmanl/rdmanl/rdmafake/internal/machine"
)

// A handler returns the attributes of its reply, or nil if there is none.
type handler func(*request) ([]wire.Attr, error)

// A command has a handler that reads or one that changes, and perhaps one for dumps.
// If the dump field returns an error, the request is refused with NLMSG_ERROR. If the function
// that it returns does, the dump ends with that error in NLMSG_DONE.
type command struct {
	get, set handler
	dump     func(*request) (dump, error)
}

// commands holds all that is modelled.
var commands = map[uint16]command{
	nldev.CmdGet:           {get: onDevice(getDevice), dump: dumpDevices},
	nldev.CmdSet:           {set: changeDevice(setDevice)},
	nldev.CmdNewLink:       {set: newLink},
	nldev.CmdDelLink:       {set: changeDevice(func(r *request, d *machine.Device) error { return r.machine.DelLink(d) })},
	nldev.CmdDelDev:        {set: changeDevice(func(r *request, d *machine.Device) error { return r.machine.RemoveSubDevice(d) })},
	nldev.CmdPortGet:       {get: onPort(getPort), dump: dumpPorts},
	nldev.CmdSysGet:        {get: getSys},
	nldev.CmdSysSet:        {set: setSys},
	nldev.CmdGetChardev:    {get: getChardev},
	nldev.CmdResGet:        {get: onDevice(getResources)},
	nldev.CmdResCtxGet:     contexts.command(),
	nldev.CmdResPDGet:      pds.command(),
	nldev.CmdResCQGet:      cqs.command(),
	nldev.CmdResQPGet:      qps.command(),
	nldev.CmdResMRGet:      mrs.command(),
	nldev.CmdResCMIDGet:    cmIDs.command(),
	nldev.CmdResSRQGet:     onlyCounted(machine.SRQs),
	nldev.CmdStatGet:       {get: getStat, dump: dumpQPCounters},
	nldev.CmdStatGetStatus: {get: onPort(getCounterStatus)},
	nldev.CmdStatSet:       {set: onPort(setCounters)},
}

// A request is a message from a socket in one namespace.
type request struct {
	machine *machine.Machine
	ns      *machine.NetNS
	attrs   map[uint16][]byte
}

func newRequest(m *machine.Machine, ns *machine.NetNS, payload []byte) *request {
	r := &request{machine: m, ns: ns, attrs: make(map[uint16][]byte)}
	for _, a := range wire.SplitAttrs(payload) {
		r.attrs[a.Type&^wire.NestedBit] = a.Value
	}
	return r
}

func (r *request) has(typ uint16) bool {
	_, ok := r.attrs[typ]
	return ok
}

// optional returns nil for a u32 that is missing.
func (r *request) optional(typ uint16) *uint32 {
	if !r.has(typ) {
		return nil
	}
	v := r.u32(typ)
	return &v
}

// u32, bool and string return the zero value for an attribute that is missing.

func (r *request) u32(typ uint16) uint32 {
	if !r.has(typ) {
		return 0
	}
	return wire.Native.Uint32(r.attrs[typ])
}

func (r *request) bool(typ uint16) bool { return r.has(typ) && r.attrs[typ][0] != 0 }

func (r *request) string(typ uint16) string { return strings.TrimSuffix(string(r.attrs[typ]), "\x00") }

// device returns the device that the request names. One that is missing, or in another
// namespace, is EINVAL.
func (r *request) device() (*machine.Device, error) {
	if d := r.machine.ByIndex(r.ns, r.u32(nldev.AttrDevIndex)); d != nil && r.has(nldev.AttrDevIndex) {
		return d, nil
	}
	return nil, syscall.EINVAL
}

func (r *request) port(d *machine.Device) (*machine.Port, error) {
	if p := d.Port(r.u32(nldev.AttrPortIndex)); p != nil && r.has(nldev.AttrPortIndex) {
		return p, nil
	}
	return nil, syscall.EINVAL
}

func onDevice(f func(*request, *machine.Device) ([]wire.Attr, error)) handler {
	return func(r *request) ([]wire.Attr, error) {
		d, err := r.device()
		if err != nil {
			return nil, err
		}
		return f(r, d)
	}
}

func onPort(f func(*request, *machine.Device, *machine.Port) ([]wire.Attr, error)) handler {
	return onDevice(func(r *request, d *machine.Device) ([]wire.Attr, error) {
		p, err := r.port(d)
		if err != nil {
			return nil, err
		}
		return f(r, d, p)
	})
}

func changeDevice(f func(*request, *machine.Device) error) handler {
	return onDevice(func(r *request, d *machine.Device) ([]wire.Attr, error) { return nil, f(r, d) })
}

// about starts a message about a device, as fill_nldev_handle does.
func about(d *machine.Device, more ...wire.Attr) []wire.Attr {
	return append([]wire.Attr{wire.U32(nldev.AttrDevIndex, d.Info.Index), wire.String(nldev.AttrDevName, d.Info.Name)}, more...)
}

func flag(typ uint16, on bool) wire.Attr {
	if on {
		return wire.U8(typ, 1)
	}
	return wire.U8(typ, 0)
}
