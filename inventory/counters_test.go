//go:build linux

package inventory_test

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/filetree"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake"
)

// hostWithFiles returns a Host over one hand-built card, and the card's directory.
func hostWithFiles(t *testing.T, d inventory.Device, files ...string) (*inventory.Host, *rdmafake.Kernel, filetree.Tree) {
	sys := filetree.New(t)
	dir := addCard(sys, pfPath, d, files...)
	h, k := fakeHost(t, inventory.Config{SysRoot: sys.Root}, d)
	return h, k, filetree.At(t, sys.Root+"/"+dir)
}

// bytesSent returns TxBytes for the ports that have it, under names such as "dev0/1".
func bytesSent(devices ...inventory.Device) map[string]uint64 {
	sent := make(map[string]uint64)
	for _, d := range devices {
		for _, p := range d.Ports {
			if p.Traffic.TxBytes != nil {
				sent[fmt.Sprint(d.Name, "/", p.Number)] = *p.Traffic.TxBytes
			}
		}
	}
	return sent
}

func TestHandBuiltSysfsDecides(t *testing.T) {
	const counter = "ports/1/hw_counters/tx_bytes"
	// rdmanl asks again without a device, to learn whether the kernel knows the command.
	countersFail := func(errno syscall.Errno) interceptor {
		return func(r request, device uint32) error {
			if r == getCounters && device != noDevice {
				return errno
			}
			return nil
		}
	}
	old := func(r request, device uint32) error {
		if r == getCounterStatus {
			return syscall.EINVAL // The answer to an unknown command.
		}
		return countersFail(syscall.EINVAL)(r, device)
	}
	card := roce(0, "dev0", "eth0")
	card.Ports[0].Counters = counterValues{"tx_bytes": 1}
	for what, c := range map[string]struct {
		netlink interceptor
		files   []string
		err     error
		sent    map[string]uint64
	}{
		"no counters before 5.16":  {old, nil, nil, counterValues{"dev0/1": 4}},
		"a failure before 5.16":    {old, []string{counter, filetree.FailsEIO}, syscall.EIO, counterValues{}},
		"a failure that has ended": {old, []string{counter, "9"}, nil, counterValues{"dev0/1": 9}},
		"a failure since 5.16":     {countersFail(syscall.EINVAL), nil, syscall.EINVAL, counterValues{}},
		"an overflow in a pod":     {countersFail(syscall.EMSGSIZE), nil, syscall.EMSGSIZE, counterValues{}},
	} {
		h, k, _ := hostWithFiles(t, card, append(c.files, "ports/1/counters/port_xmit_data", "1")...)
		intercept(k, c.netlink)
		d := snapshot(t, h)[0]
		test.ErrorIs(t, what, d.Err, c.err)
		test.Equal(t, what, bytesSent(d), c.sent)
	}

	h, k := fakeHost(t, inventory.Config{SysRoot: missing(t)}, card)
	intercept(k, old)
	test.ErrorIs(t, "before 5.16 without sysfs", snapshot(t, h)[0].Err, syscall.EINVAL)
}

func TestHandBuiltDeviceCounters(t *testing.T) {
	const netdevInPod = "an iWARP card's copy in the pod that has its netdev"
	for what, c := range map[string]struct {
		protocol string
		files    []string
		read     bool
		sent     counterValues
	}{
		"traffic only on the device": {"roce", []string{"ports/1/hw_counters/a", "0"}, true, counterValues{"dev0/1": 9}},
		"refused standard counters":  {"roce", []string{"ports/1/counters/port_xmit_data", filetree.FailsEINVAL}, true, counterValues{}},
		"another namespace's copy":   {"roce", []string{"device/net/eth0/type", "1"}, false, counterValues{}},
		"cxgb4":                      {"iw", []string{"device/net/eth0/type", "1"}, true, counterValues{"dev0/1": 9}},
		"cxgb4 in a pod's sysfs":     {"iw", nil, false, counterValues{}},
		netdevInPod:                  {"iw", []string{"device/net/eth0/type", "1"}, false, counterValues{}},
	} {
		card := roce(0, "dev0", "eth0")
		card.Protocol = c.protocol
		if what == netdevInPod {
			card.NetNS = &inventory.NetNS{Inode: 7}
		}
		sys := filetree.New(t)
		addCard(sys, pfPath, card, append(c.files, "hw_counters/tx_bytes", "9")...)
		k := rdmafake.New(t, &inventory.Snapshot{Exclusive: card.NetNS != nil, Devices: []inventory.Device{card}})
		h := openFake(t, k, inventory.Config{SysRoot: sys.Root, NetNS: k.NetNS(card.NetNS).FD()})
		d := snapshot(t, h)[0]
		test.Check(t, d.Err)
		test.Equal(t, what+": read", d.Counters != nil, c.read)
		test.Equal(t, what, bytesSent(d), c.sent)
	}
}

func TestHandBuiltWhichPortsHaveTraffic(t *testing.T) {
	// Each letter is a port: active, down with a netdev, none (down without), or failing.
	for _, c := range []struct {
		protocol, ports string
		want            []int
	}{
		{"ib", "an", []int{1, 2}},
		{"roce", "an", []int{1, 2}},
		{"", "aan", []int{1}},
		{"", "naad", []int{4}},
		{"", "nadn", []int{3}},
		{"", "naaf", []int{4}},
		{"", "nnn", nil},
		{"roce", "nannnnnna", []int{9}},
	} {
		card := roce(0, "dev0", "")
		card.Protocol, card.Ports = c.protocol, nil
		var files []string
		for i, letter := range c.ports {
			files = append(files, fmt.Sprintf("ports/%d/counters/port_xmit_data", i+1), "1")
			port := inventory.Port{Number: uint32(i + 1), State: rdmanl.PortStateDown, Netdev: fmt.Sprint("eth", i)}
			switch letter {
			case 'a':
				port.State = rdmanl.PortStateActive
			case 'n':
				port.Netdev = ""
			}
			card.Ports = append(card.Ports, port)
		}
		want := make(counterValues)
		for _, port := range c.want {
			want[fmt.Sprint("dev0/", port)] = 4
		}
		h, k, _ := hostWithFiles(t, card, files...)
		if i := strings.IndexByte(c.ports, 'f'); i >= 0 {
			failPort(k, 0, uint32(i+1))
		}
		test.Equal(t, c.protocol+" "+c.ports, bytesSent(snapshot(t, h)...), want)
	}
}

func TestHandBuiltRefusalEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const file = "ports/1/counters/port_xmit_data"
		h, _, dir := hostWithFiles(t, roce(0, "dev0", "eth0"), file, filetree.FailsEINVAL)
		test.Check(t, snapshot(t, h)[0].Err, os.Remove(dir.Root+"/"+file))
		dir.Put(".", file, "1")
		test.Equal(t, "bytes while the refusal is remembered", bytesSent(snapshot(t, h)...), counterValues{})
		time.Sleep(30 * time.Second)
		test.Equal(t, "bytes afterwards", bytesSent(snapshot(t, h)...), counterValues{"dev0/1": 4})
	})
}

func TestHandBuiltManaPortsShareCounters(t *testing.T) {
	card := roce(0, "mana_0", "eth0")
	card.Ports[0].Counters = counterValues{"tx_bytes": 0, "requester_oos_nak": 0}
	card.Ports = append(card.Ports, inventory.Port{Number: 2, State: rdmanl.PortStateActive, Counters: card.Ports[0].Counters})
	h, k := fakeHost(t, inventory.Config{}, card)
	before := at(0, snapshot(t, h)...)
	for _, port := range card.Ports {
		k.Device("mana_0").SetCounter(port.Number, "tx_bytes", 9)
		k.Device("mana_0").SetCounter(port.Number, "requester_oos_nak", 3)
	}
	after := at(1, snapshot(t, h)...)

	test.Equal(t, "bytes sent", bytesSent(after.Devices...), counterValues{"mana_0/1": 9})
	ports := inventory.RatesBetween(before, after).Devices[0].Ports
	test.Equal(t, "faults", []*float64{ports[0].Faults, ports[1].Faults}, []*float64{test.Ptr(3.0), nil})
	var tally inventory.FaultTally
	tally.Add(before)
	test.Equal(t, "total of faults", sumOf(tally.Add(after)), 3)
}

// mlx4_ib_fill_diag_counters gives the device its ports' names, and two more.
func TestHandBuiltMLX4DeviceRepeatsItsPorts(t *testing.T) {
	for _, ports := range []uint64{1, 2} {
		card := func(n uint64) inventory.Device {
			d := inventory.Device{Counters: counterValues{"sq_num_to": ports * n, "rq_num_rnr": 0, "num_cqovf": n}}
			for i := range ports {
				d.Ports = append(d.Ports, inventory.Port{Number: uint32(i + 1), Counters: counterValues{"sq_num_to": n, "rq_num_rnr": 0}})
			}
			return d
		}
		before, after := at(0, card(0)), at(1, card(5))
		test.Equal(t, "the device's own faults", risingFaults(inventory.RatesBetween(before, after).Devices[0].CounterRates), map[string]float64{"num_cqovf": 5})
		var tally inventory.FaultTally
		tally.Add(before)
		test.Equal(t, "total of faults", sumOf(tally.Add(after)), 5*ports+5)
	}
}
