//go:build integration && linux

package kernel

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/conntest"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/rdmatest"
)

// capNames are rdma's names for the bits of Device.CapFlags that rxe and siw set.
var capNames = map[int]string{
	1: "BAD_PKEY_CNTR", 2: "BAD_QKEY_CNTR", 4: "AUTO_PATH_MIG", 5: "CHANGE_PHY_PORT",
	6: "UD_AV_PORT_ENFORCE_PORT_ENFORCE", 10: "PORT_ACTIVE_EVENT", 11: "SYS_IMAGE_GUID", 12: "RC_RNR_NAK_GEN",
	13: "SRQ_RESIZE", 17: "MEM_WINDOW", 21: "MEM_MGT_EXTENSIONS", 24: "MEM_WINDOW_TYPE_2B",
}

func deviceRow(d rdmanl.Device) row {
	var caps []string
	for bit := range 64 {
		if name, known := capNames[bit]; d.CapFlags>>bit&1 == 1 {
			if !known {
				name = "UNKNOWN"
			}
			caps = append(caps, name)
		}
	}
	return row{
		"ifindex": d.Index, "ifname": d.Name, "node_type": rdmanl.NodeType(d.NodeType), "protocol": d.Protocol,
		"node_guid": rdmanl.GUID(d.NodeGUID), "sys_image_guid": rdmanl.GUID(d.SysImageGUID),
		"adaptive-moderation": d.Dim, "caps": caps,
	}
}

func portRow(p rdmanl.Port) row {
	return row{
		"ifindex": p.DevIndex, "ifname": p.DevName, "port": p.Index, "netdev": p.NdevName, "netdev_index": p.NdevIndex,
		"state": rdmanl.PortState(p.State), "physical_state": rdmanl.PhysState(p.PhysState),
	}
}

func TestDevices(t *testing.T) {
	guest.Require(t)
	test.Equal(t, "devices at the start", fetchAll(t, (*rdmanl.Conn).Devices), nil)
	made := rdmatest.NewDevices(t, rdmatest.RXE, 3)
	all := fetchAll(t, (*rdmanl.Conn).Devices)
	agree(t, all, deviceRow, rdmaRows(t, "dev"))

	for _, dev := range made {
		listed := named(t, all, dev.Name)
		test.Equal(t, "the device", fetch(t, (*rdmanl.Conn).Device, rdmanl.DeviceReq{DevIndex: dev.Index}), listed)
		test.Equal(t, "the device by name", fetch(t, (*rdmanl.Conn).DeviceByName, dev.Name), listed)
		test.Equal(t, "Ports", listed.Ports, 1)
		test.Equal(t, "Protocol", listed.Protocol, "roce")
		guid, err := os.ReadFile(filepath.Join("/sys/class/infiniband", dev.Name, "node_guid"))
		test.Check(t, err)
		test.Equal(t, "the GUID, against sysfs", rdmanl.GUID(listed.NodeGUID).String(), strings.TrimSpace(string(guid)))
	}
	for _, name := range []string{"", made[0].Name + "\n", strings.ToUpper(made[0].Name), made[0].Netdev} {
		refused(t, (*rdmanl.Conn).DeviceByName, name, os.ErrNotExist, "no such device")
	}
}

func TestPorts(t *testing.T) { testPorts(t, rdmatest.New(t)) }

func testPorts(t *testing.T, dev *rdmatest.Device) {
	req := rdmanl.PortReq{DevIndex: dev.Index, PortIndex: 1}
	want := rdmanl.Port{
		DevIndex: dev.Index, DevName: dev.Name, Index: 1, NdevIndex: dev.NetdevIndex, NdevName: dev.Netdev,
		State: uint8(rdmanl.PortStateActive), PhysState: uint8(rdmanl.PhysStateLinkUp),
	}
	test.Equal(t, "the port", fetch(t, (*rdmanl.Conn).Port, req), want)
	ports := fetch(t, (*rdmanl.Conn).Ports, rdmanl.PortReq{DevIndex: dev.Index, PortIndex: noSuchIndex})
	test.Equal(t, "the ports", ports, []rdmanl.Port{want})
	agree(t, ports, portRow, rdmaRows(t, "link", "show", dev.Name+"/1"))

	dev.PortDown(t)
	down := fetch(t, (*rdmanl.Conn).Port, req)
	test.Equal(t, "the state", rdmanl.PortState(down.State), rdmanl.PortStateDown)
	agree(t, []rdmanl.Port{down}, portRow, rdmaRows(t, "link", "show", dev.Name+"/1"))
}

func TestLinks(t *testing.T) { testLinks(t, "rxe") }

func testLinks(t *testing.T, linkType string) {
	netdev, netdevIndex := newNetdev(t)
	other, _ := newNetdev(t)
	longest := strings.Repeat("n", 63)
	req := rdmanl.NewLinkReq{DevName: longest, LinkType: linkType, NdevName: netdev}
	do(t, (*rdmanl.Conn).NewLink, req)
	dev := fetch(t, (*rdmanl.Conn).DeviceByName, longest)
	port := fetch(t, (*rdmanl.Conn).Port, rdmanl.PortReq{DevIndex: dev.Index, PortIndex: 1})
	test.Equal(t, "the netdev", port.NdevIndex, netdevIndex)

	newLink := (*rdmanl.Conn).NewLink
	refused(t, newLink, rdmanl.NewLinkReq{DevName: longest, LinkType: linkType, NdevName: other}, os.ErrExist, "another device is named")
	refused(t, newLink, rdmanl.NewLinkReq{DevName: "second", LinkType: linkType, NdevName: netdev}, os.ErrExist, "already has a device")
	refused(t, newLink, rdmanl.NewLinkReq{DevName: "second", LinkType: linkType, NdevName: "absent"}, os.ErrNotExist, `no netdev "absent"`)
	refused(t, newLink, rdmanl.NewLinkReq{DevName: "second", LinkType: "odd", NdevName: other}, errors.ErrUnsupported, `link type "odd" is not available`)

	do(t, (*rdmanl.Conn).DelLink, rdmanl.DelLinkReq{DevIndex: dev.Index})
	test.Equal(t, "devices at the end", fetchAll(t, (*rdmanl.Conn).Devices), nil)
	refused(t, (*rdmanl.Conn).DelLink, rdmanl.DelLinkReq{DevIndex: dev.Index}, os.ErrNotExist, "no such device")
}

func TestRename(t *testing.T) {
	devs := rdmatest.NewDevices(t, rdmatest.RXE, 2)
	dev := rdmanl.DeviceReq{DevIndex: devs[0].Index}
	for _, name := range []string{strings.Repeat("x", 63), "50%d", "two words", "naïve", "naïve"} {
		do(t, (*rdmanl.Conn).Rename, rdmanl.RenameReq{DevIndex: dev.DevIndex, DevName: name})
		test.Equal(t, "the name", fetch(t, (*rdmanl.Conn).Device, dev).Name, name)
		if _, err := os.Stat(filepath.Join("/sys/class/infiniband", name)); err != nil {
			t.Error(err)
		}
	}
	refused(t, (*rdmanl.Conn).Rename, rdmanl.RenameReq{DevIndex: dev.DevIndex, DevName: devs[1].Name}, os.ErrExist, "another device is named")

	// JSON cannot hold this one, so it is not recorded.
	c, hostile := guest.OpenConn(t), "a\x1b[2J\n\xff"
	test.Check(t, c.Rename(rdmanl.RenameReq{DevIndex: dev.DevIndex, DevName: hostile}))
	got, err := c.Device(dev)
	test.Check(t, err)
	test.Equal(t, "the name", got.Name, hostile)
	_, err = c.Port(rdmanl.PortReq{DevIndex: dev.DevIndex, PortIndex: 2})
	conntest.WantError(t, err, os.ErrNotExist, `"a\x1b[2J\n\xff" has only port 1`)
}

func TestSetDim(t *testing.T) {
	dev := rdmatest.New(t)
	for _, on := range []bool{true, false} {
		do(t, (*rdmanl.Conn).SetDim, rdmanl.SetDimReq{DevIndex: dev.Index, DevDim: on})
		got := fetch(t, (*rdmanl.Conn).Device, rdmanl.DeviceReq{DevIndex: dev.Index})
		test.Equal(t, "Dim", got.Dim, on)
		agree(t, []rdmanl.Device{got}, deviceRow, rdmaRows(t, "dev", "show", dev.Name))
	}
}

func TestSys(t *testing.T) {
	guest.Require(t)
	want := rdmanl.Sys{NetNSShared: true, Monitor: guest.KernelAtLeast(6, 12), CopyOnFork: guest.KernelAtLeast(5, 13)}
	// Point releases of 6.1 differ, so there the kernel's own report decides.
	hasQKeyMode := guest.KernelAtLeast(6, 12) || strings.Contains(string(run(t, "rdma", "sys")), "privileged-qkey")
	verify := func() {
		t.Helper()
		test.Equal(t, "the settings", fetchAll(t, (*rdmanl.Conn).Sys), want)
		onOff := map[bool]string{true: "on", false: "off"}
		words := []string{"netns", map[bool]string{true: "shared", false: "exclusive"}[want.NetNSShared]}
		if hasQKeyMode {
			words = append(words, "privileged-qkey", onOff[want.PrivilegedQKey])
		}
		words = append(words, "monitor", onOff[want.Monitor], "copy-on-fork", onOff[want.CopyOnFork])
		test.Equal(t, "rdma sys", strings.Fields(string(run(t, "rdma", "sys"))), words)
	}
	verify()
	awaitLastNamespace(t)
	for _, want.NetNSShared = range []bool{false, true} {
		do(t, (*rdmanl.Conn).SetNetNSMode, rdmanl.SetNetNSModeReq{NetNSShared: want.NetNSShared})
		verify()
	}

	if !hasQKeyMode {
		refused(t, (*rdmanl.Conn).SetPrivilegedQKeyMode, rdmanl.SetPrivilegedQKeyModeReq{PrivilegedQKey: true}, errors.ErrUnsupported, "too old")
		return
	}
	for _, want.PrivilegedQKey = range []bool{true, false} {
		do(t, (*rdmanl.Conn).SetPrivilegedQKeyMode, rdmanl.SetPrivilegedQKeyModeReq{PrivilegedQKey: want.PrivilegedQKey})
		verify()
	}
}

func TestChardevs(t *testing.T) {
	dev := rdmatest.New(t)
	const driverRXE = 14
	for _, tt := range []struct {
		req      rdmanl.ChardevReq
		prefix   string
		abiFile  string
		driverID uint32
	}{
		{rdmanl.ChardevReq{DevIndex: &dev.Index, ChardevType: "uverbs"}, "uverbs", "infiniband_verbs/%s/abi_version", driverRXE},
		{rdmanl.ChardevReq{DevIndex: &dev.Index, PortIndex: 1, ChardevType: "umad"}, "umad", "infiniband_mad/%s/subsystem/abi_version", 0},
		{rdmanl.ChardevReq{ChardevType: "rdma_cm"}, "rdma_cm", "misc/%s/abi_version", 0},
	} {
		got := fetch(t, (*rdmanl.Conn).Chardev, tt.req)
		if !strings.HasPrefix(got.Name, tt.prefix) {
			t.Fatalf("the %s node is %q", tt.req.ChardevType, got.Name)
		}
		var stat syscall.Stat_t
		test.Check(t, syscall.Stat("/dev/infiniband/"+got.Name, &stat))
		test.Equal(t, "Dev, against the node", got.Dev, stat.Rdev)
		abi, err := os.ReadFile("/sys/class/" + fmt.Sprintf(tt.abiFile, got.Name))
		test.Check(t, err)
		test.Equal(t, "ABI, against sysfs", fmt.Sprintln(got.ABI), string(abi))
		test.Equal(t, "DriverID", got.DriverID, tt.driverID)
	}

	chardev := (*rdmanl.Conn).Chardev
	refused(t, chardev, rdmanl.ChardevReq{ChardevType: "odd"}, errors.ErrUnsupported, "no such node")
	refused(t, chardev, rdmanl.ChardevReq{ChardevType: "uverbs"}, errors.ErrUnsupported, `"uverbs" takes a device`)
	refused(t, chardev, rdmanl.ChardevReq{DevIndex: &dev.Index, ChardevType: "umad"}, os.ErrInvalid, "wrong use of PortIndex")
	refused(t, chardev, rdmanl.ChardevReq{DevIndex: &dev.Index, PortIndex: 1, ChardevType: "uverbs"}, os.ErrInvalid, "wrong use of PortIndex")
	refused(t, chardev, rdmanl.ChardevReq{DevIndex: &dev.Index, PortIndex: 2, ChardevType: "umad"}, os.ErrNotExist, "no such port")
}
