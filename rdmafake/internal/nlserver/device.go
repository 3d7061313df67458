package nlserver

import (
	"errors"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/nldev"
	"github.com/rdmanl/rdmanl/internal/wire"
	"github.com/rdmanl/rdmanl/rdmafake/internal/machine"
)

func getDevice(_ *request, d *machine.Device) ([]wire.Attr, error) {
	return deviceAttrs(d), nil
}

// dumpDevices sends one message for each device.
func dumpDevices(r *request) (dump, error) {
	var next uint64
	return func(int) ([]wire.Attr, error) {
		for _, d := range r.machine.Visible(r.ns) {
			if index := uint64(d.Info.Index); index >= next {
				next = index + 1
				return deviceAttrs(d), nil
			}
		}
		return nil, nil
	}, nil
}

// deviceAttrs follows fill_dev_info.
func deviceAttrs(d *machine.Device) []wire.Attr {
	attrs := about(d,
		wire.U32(nldev.AttrPortIndex, d.Ports[len(d.Ports)-1].Info.Number),
		wire.U64(nldev.AttrNodeGUID, uint64(d.Info.NodeGUID)),
		wire.U64(nldev.AttrSysImageGUID, uint64(d.Info.SysImageGUID)),
		wire.U8(nldev.AttrDevNodeType, uint8(d.Info.NodeType)),
		flag(nldev.AttrDevDim, d.Dim),
		flag(nldev.AttrNameAssignType, d.NamedByUser),
	)
	if d.Info.Firmware != "" {
		attrs = append(attrs, wire.String(nldev.AttrFWVersion, d.Info.Firmware))
	}
	if d.Info.Protocol != "" {
		attrs = append(attrs, wire.String(nldev.AttrDevProtocol, d.Info.Protocol))
	}
	if parent := d.ParentName(); parent != "" {
		attrs = append(attrs, wire.U8(nldev.AttrDevType, uint8(rdmanl.DevTypeSMI)), wire.String(nldev.AttrParentName, parent))
	}
	return attrs
}

// setDevice follows nldev_set_doit, which makes only the first change that is asked for.
func setDevice(r *request, d *machine.Device) error {
	switch {
	case r.has(nldev.AttrNetNSFD):
		to, err := netNSOf(r.machine, r.u32(nldev.AttrNetNSFD))
		if err != nil {
			return err
		}
		return r.machine.Move(d, to, r.string(nldev.AttrDevName))
	case r.has(nldev.AttrDevName):
		return r.machine.Rename(d, r.string(nldev.AttrDevName))
	case r.has(nldev.AttrDevDim):
		d.Dim = r.bool(nldev.AttrDevDim)
	}
	return nil
}

func newLink(r *request) ([]wire.Attr, error) {
	return nil, r.machine.NewLink(r.ns, r.string(nldev.AttrDevName), r.string(nldev.AttrLinkType), r.string(nldev.AttrNdevName))
}

// getPort follows fill_port_info.
func getPort(r *request, d *machine.Device, p *machine.Port) ([]wire.Attr, error) {
	if err := d.Fault(machine.QueryPort, p.Info.Number); err != nil {
		return nil, err
	}
	attrs := about(d,
		wire.U32(nldev.AttrPortIndex, p.Info.Number),
		wire.U8(nldev.AttrPortState, uint8(p.Info.State)),
		wire.U8(nldev.AttrPortPhysState, uint8(p.Info.PhysState)),
	)
	if s := p.Info.Subnet; s != nil {
		attrs = append(attrs, wire.U64(nldev.AttrCapFlags, uint64(p.Info.Capabilities)), wire.U64(nldev.AttrSubnetPrefix, uint64(s.Prefix)),
			wire.U32(nldev.AttrLID, s.LID), wire.U32(nldev.AttrSMLID, s.SMLID), wire.U8(nldev.AttrLMC, s.LMC))
	}
	if n := d.AttachedNetdev(p, r.ns); n != nil {
		attrs = append(attrs, wire.U32(nldev.AttrNdevIndex, n.Index), wire.String(nldev.AttrNdevName, n.Name))
	}
	return attrs, nil
}

// dumpPorts follows nldev_port_get_dumpit, which ends without an error at a port that fails.
func dumpPorts(r *request) (dump, error) {
	next := 0
	return func(int) ([]wire.Attr, error) {
		d, err := r.device()
		if err != nil || next == len(d.Ports) {
			return nil, err
		}
		attrs, err := getPort(r, d, d.Ports[next])
		if errors.Is(err, machine.ErrHung) {
			return nil, err
		}
		next++
		return attrs, nil
	}, nil
}
