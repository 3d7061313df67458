//go:build integration && adapter && linux

package kernel

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/adaptertest"
	"github.com/rdmanl/rdmanl/internal/test/guest"
)

// The adapter_*_test.go files run against the module in cmd/rdmavm/adapter. Its
// README lists the constants that they expect.

func adapterDevice(dev *adaptertest.Device) rdmanl.Device {
	return rdmanl.Device{
		Index: dev.Index, Name: dev.Name, Ports: 2, CapFlags: 1<<4 | 1<<11 | 1<<62, FWVersion: "12.34.5678",
		NodeGUID: dev.NodeGUID, SysImageGUID: 0x8877665544332211, NodeType: uint8(rdmanl.NodeTypeCA),
		Dim: true, Protocol: "ib", NameAssignType: rdmanl.NameAssignTypeUser,
	}
}

func adapterPort(dev *adaptertest.Device, index uint32) rdmanl.Port {
	p := rdmanl.Port{
		DevIndex: dev.Index, DevName: dev.Name, Index: index,
		State: uint8(rdmanl.PortStateActive), PhysState: uint8(rdmanl.PhysStateLinkUp),
		CapFlags: 1<<1 | 1<<3 | 1<<15 | 1<<(32+2), SubnetPrefix: 0xfec0000000abcd00 + uint64(index),
		LID: 0x1100 + 0x10*index, SMLID: 0x2200 + index, LMC: 2 + uint8(index),
	}
	switch index {
	case 1:
		p.NdevIndex, p.NdevName = dev.NetdevIndex, dev.Netdev
	case 2:
		p.State, p.PhysState = uint8(rdmanl.PortStateArmed), uint8(rdmanl.PhysStateLinkErrorRecovery)
	}
	return p
}

func adapterDeviceRow(d rdmanl.Device) row {
	keys := deviceRow(d)
	keys["fw"] = d.FWVersion
	if d.ParentName != "" {
		keys["type"], keys["parent"] = strings.ToLower(d.Type.String()), d.ParentName
	}
	return keys
}

func adapterPortRow(p rdmanl.Port) row {
	keys := portRow(p)
	if p.NdevName == "" {
		delete(keys, "netdev")
		delete(keys, "netdev_index")
	}
	keys["subnet_prefix"], keys["lid"], keys["sm_lid"], keys["lmc"] = rdmanl.GUID(p.SubnetPrefix), p.LID, p.SMLID, p.LMC
	var caps []string
	for bit := range 64 {
		if p.CapFlags>>bit&1 == 1 {
			caps = append(caps, map[int]string{1: "SM", 3: "TRAP", 15: "CAP_MASK2", 34: "VIRT"}[bit])
		}
	}
	keys["caps"] = caps
	return keys
}

func TestAdapterDevice(t *testing.T) {
	dev := adaptertest.New(t)
	want := adapterDevice(dev)
	test.Equal(t, "the device", fetch(t, (*rdmanl.Conn).Device, rdmanl.DeviceReq{DevIndex: dev.Index}), want)
	all := fetchAll(t, (*rdmanl.Conn).Devices)
	test.Equal(t, "the devices", all, []rdmanl.Device{want})
	agree(t, all, adapterDeviceRow, rdmaRows(t, "dev"))

	ports := fetch(t, (*rdmanl.Conn).Ports, rdmanl.PortReq{DevIndex: dev.Index})
	test.Equal(t, "the ports", ports, []rdmanl.Port{adapterPort(dev, 1), adapterPort(dev, 2)})
	agree(t, ports, adapterPortRow, rdmaRows(t, "link"))
	for _, p := range ports {
		test.Equal(t, "one port", fetch(t, (*rdmanl.Conn).Port, rdmanl.PortReq{DevIndex: dev.Index, PortIndex: p.Index}), p)
	}
	for _, port := range []uint32{0, 3} {
		refused(t, (*rdmanl.Conn).Port, rdmanl.PortReq{DevIndex: dev.Index, PortIndex: port}, os.ErrNotExist, "has ports 1 to 2")
	}
	refused(t, (*rdmanl.Conn).Chardev, rdmanl.ChardevReq{DevIndex: &dev.Index, ChardevType: "uverbs"}, errors.ErrUnsupported, "no such node")

	do(t, (*rdmanl.Conn).SetDim, rdmanl.SetDimReq{DevIndex: dev.Index})
	want.Dim = false
	test.Equal(t, "the device", fetch(t, (*rdmanl.Conn).Device, rdmanl.DeviceReq{DevIndex: dev.Index}), want)
}

func TestAdapterSwitch(t *testing.T) {
	dev := adaptertest.NewSwitch(t)
	want := adapterDevice(dev)
	want.Ports, want.NodeType, want.Dim, want.NameAssignType = 0, uint8(rdmanl.NodeTypeSwitch), false, rdmanl.NameAssignTypeUnknown
	test.Equal(t, "the device", fetch(t, (*rdmanl.Conn).Device, rdmanl.DeviceReq{DevIndex: dev.Index}), want)

	req := rdmanl.PortReq{DevIndex: dev.Index}
	test.Equal(t, "the ports", fetch(t, (*rdmanl.Conn).Ports, req), []rdmanl.Port{adapterPort(dev, 0)})
	test.Equal(t, "port 0", fetch(t, (*rdmanl.Conn).Port, req), adapterPort(dev, 0))
	req.PortIndex = 1
	refused(t, (*rdmanl.Conn).Port, req, os.ErrNotExist, "has only port 0")
	refused(t, (*rdmanl.Conn).Counters, rdmanl.CountersReq{DevIndex: dev.Index}, errors.ErrUnsupported, "no port counters")
	test.Equal(t, "the QPs", fetch(t, (*rdmanl.Conn).QPs, rdmanl.QPReq{DevIndex: dev.Index}), nil)
}

func TestAdapterLinks(t *testing.T) {
	netdev, netdevIndex := newNetdev(t)
	req := rdmanl.NewLinkReq{DevName: "again", LinkType: "adapter", NdevName: netdev}
	for range 3 {
		var index uint32
		events := watch(t, 3, func() {
			do(t, (*rdmanl.Conn).NewLink, req)
			index = fetch(t, (*rdmanl.Conn).DeviceByName, req.DevName).Index
			refused(t, (*rdmanl.Conn).NewLink, req, os.ErrExist, "another device is named")
			// The device goes with a counter still bound.
			fetch(t, (*rdmanl.Conn).BindQP, rdmanl.BindQPReq{DevIndex: index, PortIndex: 1, LQPN: adapterRC})
			do(t, (*rdmanl.Conn).DelLink, rdmanl.DelLinkReq{DevIndex: index})
		})
		test.Equal(t, "the events", events, []rdmanl.Event{
			{Type: rdmanl.EventRegister, DevIndex: index, DevName: req.DevName},
			{Type: rdmanl.EventNetdevAttach, DevIndex: index, DevName: req.DevName, Port: 1, NdevIndex: netdevIndex, NdevName: netdev},
			{Type: rdmanl.EventUnregister, DevIndex: index, DevName: req.DevName},
		})
		test.Equal(t, "the devices", deviceNames(t, guest.OpenConn(t)), nil)
	}
}

func TestAdapterNetdevDetach(t *testing.T) {
	dev := adaptertest.New(t)
	events := watch(t, 1, func() { test.Check(t, routes(t).Delete(dev.NetdevIndex)) })
	test.Equal(t, "the events", events, []rdmanl.Event{{Type: rdmanl.EventNetdevDetach, DevIndex: dev.Index, DevName: dev.Name, Port: 1}})
	want := adapterPort(dev, 1)
	want.NdevIndex, want.NdevName = 0, ""
	test.Equal(t, "the port", fetch(t, (*rdmanl.Conn).Port, rdmanl.PortReq{DevIndex: dev.Index, PortIndex: 1}), want)
}

func TestAdapterSubDevices(t *testing.T) {
	dev := adaptertest.New(t)
	newDev, delDev := (*rdmanl.Conn).NewDev, (*rdmanl.Conn).DelDev
	const longest = "fifteen_letters"
	req := rdmanl.NewDevReq{DevIndex: dev.Index, DevName: longest, DevType: rdmanl.DevTypeSMI}
	refused(t, newDev, rdmanl.NewDevReq{DevIndex: dev.Index, DevName: dev.Name, DevType: req.DevType}, os.ErrExist, "another device is named")
	refused(t, newDev, rdmanl.NewDevReq{DevIndex: dev.Index, DevName: longest, DevType: 9}, errors.ErrUnsupported, "no sub-devices of type 9")
	refused(t, delDev, rdmanl.DelDevReq{DevIndex: dev.Index}, errors.ErrUnsupported, "not a sub-device")

	added := watch(t, 1, func() { do(t, newDev, req) })
	all := fetchAll(t, (*rdmanl.Conn).Devices)
	sub := adapterDevice(dev)
	sub.Index, sub.Name, sub.Dim = named(t, all, longest).Index, longest, false
	sub.Type, sub.ParentName = rdmanl.DevTypeSMI, dev.Name
	test.Equal(t, "the devices", all, []rdmanl.Device{adapterDevice(dev), sub})
	test.Equal(t, "the sub-device", fetch(t, (*rdmanl.Conn).Device, rdmanl.DeviceReq{DevIndex: sub.Index}), sub)
	test.Equal(t, "the events", added, []rdmanl.Event{{Type: rdmanl.EventRegister, DevIndex: sub.Index, DevName: longest}})
	agree(t, all, adapterDeviceRow, rdmaRows(t, "dev"))

	refused(t, newDev, rdmanl.NewDevReq{DevIndex: dev.Index, DevName: "second", DevType: req.DevType}, os.ErrExist, "already has a sub-device")
	refused(t, newDev, rdmanl.NewDevReq{DevIndex: sub.Index, DevName: "nested", DevType: req.DevType}, errors.ErrUnsupported, fmt.Sprint("no sub-devices of type ", req.DevType))
	refused(t, (*rdmanl.Conn).DelLink, rdmanl.DelLinkReq{DevIndex: sub.Index}, errors.ErrUnsupported, "only software devices")

	deleted := watch(t, 1, func() { do(t, delDev, rdmanl.DelDevReq{DevIndex: sub.Index}) })
	test.Equal(t, "the events", deleted, []rdmanl.Event{{Type: rdmanl.EventUnregister, DevIndex: sub.Index, DevName: longest}})
	test.Equal(t, "the devices", deviceNames(t, guest.OpenConn(t)), []string{dev.Name})
	refused(t, delDev, rdmanl.DelDevReq{DevIndex: sub.Index}, os.ErrNotExist, "no such device")

	do(t, newDev, req)
	do(t, (*rdmanl.Conn).DelLink, rdmanl.DelLinkReq{DevIndex: dev.Index})
	test.Equal(t, "the devices after the parent's end", deviceNames(t, guest.OpenConn(t)), nil)
}
