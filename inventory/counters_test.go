//go:build linux

package inventory

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/filetree"
	"github.com/rdmanl/rdmanl/inventory/internal/sysfs"
)

// hostWithFiles returns a Host over one hand-built card, and the card's directory.
func hostWithFiles(t *testing.T, d *fakeDevice, files ...string) (*Host, *fakeKernel, filetree.Tree) {
	sys := filetree.New(t)
	dir := addCard(sys, pfPath, d, files...)
	h, k := fakeHost(t, Config{SysRoot: sys.Root}, d)
	return h, k, filetree.At(t, sys.Root+"/"+dir)
}

// bytesSent returns TxBytes for the ports that have it, under names such as "dev0/1".
func bytesSent(devices ...Device) map[string]uint64 {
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
	old := map[string]error{"Counters": syscall.EINVAL, "CounterStatus": errors.ErrUnsupported}
	for what, c := range map[string]struct {
		netlink map[string]error
		files   []string
		err     error
		sent    map[string]uint64
	}{
		"no counters before 5.16":  {old, nil, nil, counterValues{"dev0/1": 4}},
		"a failure before 5.16":    {old, []string{counter, filetree.FailsEIO}, syscall.EIO, counterValues{}},
		"a failure that has ended": {old, []string{counter, "9"}, nil, counterValues{"dev0/1": 9}},
		"a failure since 5.16":     {map[string]error{"Counters": syscall.EINVAL}, nil, syscall.EINVAL, counterValues{}},
		"an overflow in a pod":     {map[string]error{"Counters": syscall.EMSGSIZE}, nil, syscall.EMSGSIZE, counterValues{}},
	} {
		h, k, _ := hostWithFiles(t, roce(0, "dev0", "eth0"), append(c.files, "ports/1/counters/port_xmit_data", "1")...)
		k.hook = func(op string, _ uint32) error { return c.netlink[op] }
		d := snapshot(t, h)[0]
		test.ErrorIs(t, what, d.Err, c.err)
		test.Equal(t, what, bytesSent(d), c.sent)
	}

	h, k := fakeHost(t, Config{}, roce(0, "dev0", "eth0"))
	k.hook = func(op string, _ uint32) error { return old[op] }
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
		h, _, _ := hostWithFiles(t, card, append(c.files, "hw_counters/tx_bytes", "9")...)
		h.home.isInitial = func() bool { return what != netdevInPod }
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
		{"", "naaf", nil},
		{"", "nnn", nil},
		{"roce", "nannnnnna", []int{9}},
	} {
		card := roce(0, "dev0", "")
		card.Protocol, card.Ports, card.ports = c.protocol, uint32(len(c.ports)), nil
		var files []string
		for i, letter := range c.ports {
			files = append(files, fmt.Sprintf("ports/%d/counters/port_xmit_data", i+1), "1")
			port := rdmanl.Port{Index: uint32(i + 1), State: uint8(rdmanl.PortStateDown), NdevName: "eth0"}
			switch letter {
			case 'a':
				port.State = uint8(rdmanl.PortStateActive)
			case 'n':
				port.NdevName = ""
			case 'f':
				continue
			}
			card.ports = append(card.ports, port)
		}
		want := make(counterValues)
		for _, port := range c.want {
			want[fmt.Sprint("dev0/", port)] = 4
		}
		h, _, _ := hostWithFiles(t, card, files...)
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

func TestRefusalsBackOff(t *testing.T) {
	const scrape = 15
	for _, c := range []struct {
		answered      bool
		asked         []int
		secondsFailed int
	}{
		{false, []int{0, 30, 60, 120, 240, 480, 960, 1560}, 0},
		{true, []int{0, 15, 30, 60, 120, 240, 480, 960, 1560}, 600},
	} {
		var r refusals
		if c.answered {
			r.record(portKey{}, sysfs.StandardCounters{Values: counterValues{"a": 1}}, time.Unix(-scrape, 0))
		}
		var asked []int
		failed := 0
		for second := 0; second < 1800; second += scrape {
			now := time.Unix(int64(second), 0)
			var read sysfs.StandardCounters
			if r.toSkip(portKey{}, now) == nil {
				asked, read.Refused = append(asked, second), []string{"a"}
			}
			if r.record(portKey{}, read, now) != "" {
				failed += scrape
			}
		}
		test.Equal(t, "seconds at which the file is read", asked, c.asked)
		test.Equal(t, "seconds for which it is an error", failed, c.secondsFailed)
	}
}

func TestRefusalsForgetOldDevices(t *testing.T) {
	var r refusals
	for minute := range uint32(1000) {
		r.record(portKey{port: minute}, sysfs.StandardCounters{Refused: []string{"a"}}, time.Unix(60*int64(minute), 0))
	}
	if len(r.ports) > 32 {
		t.Errorf("%d ports are remembered", len(r.ports))
	}
}

func TestHandBuiltManaPortsShareCounters(t *testing.T) {
	card := roce(0, "mana_0", "eth0")
	card.Ports, card.ports = 2, append(card.ports, rdmanl.Port{Index: 2, State: uint8(rdmanl.PortStateActive)})
	h, _ := fakeHost(t, Config{}, card)
	card.counters = counterValues{"tx_bytes": 0, "requester_oos_nak": 0}
	before := at(0, snapshot(t, h)...)
	card.counters = counterValues{"tx_bytes": 9, "requester_oos_nak": 3}
	after := at(1, snapshot(t, h)...)

	test.Equal(t, "bytes sent", bytesSent(after.Devices...), counterValues{"mana_0/1": 9})
	ports := RatesBetween(before, after).Devices[0].Ports
	test.Equal(t, "faults", []*float64{ports[0].Faults, ports[1].Faults}, []*float64{test.Ptr(3.0), nil})
	var tally FaultTally
	tally.Add(before)
	test.Equal(t, "total of faults", sumOf(tally.Add(after)), 3)
}

// mlx4_ib_fill_diag_counters gives the device its ports' names, and two more.
func TestHandBuiltMLX4DeviceRepeatsItsPorts(t *testing.T) {
	for _, ports := range []uint64{1, 2} {
		card := func(n uint64) Device {
			d := Device{Counters: counterValues{"sq_num_to": ports * n, "rq_num_rnr": 0, "num_cqovf": n}}
			for i := range ports {
				d.Ports = append(d.Ports, Port{Number: uint32(i + 1), Counters: counterValues{"sq_num_to": n, "rq_num_rnr": 0}})
			}
			return d
		}
		before, after := at(0, card(0)), at(1, card(5))
		test.Equal(t, "the device's own faults", risingFaults(RatesBetween(before, after).Devices[0].CounterRates), map[string]float64{"num_cqovf": 5})
		var tally FaultTally
		tally.Add(before)
		test.Equal(t, "total of faults", sumOf(tally.Add(after)), 5*ports+5)
	}
}
