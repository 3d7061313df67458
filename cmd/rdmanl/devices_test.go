//go:build linux

package main

import (
	"net/netip"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
)

// threePorts is built by hand.
func threePorts() inventory.Device {
	d := inventory.Device{Name: "hca", NodeGUID: 0xabc, Protocol: "ib"}
	for number := range uint32(3) {
		d.Ports = append(d.Ports, inventory.Port{
			Number: number + 1, State: rdmanl.PortStateActive, GIDs: []inventory.GID{{Addr: netip.MustParseAddr("fe80::1")}},
		})
	}
	return d
}

// portsIn returns the second column of a table.
func portsIn(table string) string {
	var ports []string
	for _, row := range regexp.MustCompile(`(?m)^hca +(\S+)`).FindAllStringSubmatch(table, -1) {
		ports = append(ports, row[1])
	}
	return strings.Join(ports, " ")
}

func TestArgumentsChoosePorts(t *testing.T) {
	onFake(t, withDevices(threePorts()), func(t *testing.T, h fakeHost) {
		for _, line := range []string{"show", "gids", "rates -count 1", "show -netns all"} {
			for queries, want := range map[string]string{
				"hca:2": "2", "hca/3 hca:1 hca:3": "1 3", "hca:2 hca": "1 2 3", "0xabc hca:2": "1 2 3", "fe80::1": "1 2 3",
			} {
				r := h.run(line + " " + queries).exits(exitOK)
				test.Equal(t, r.line, portsIn(r.stdout), want)
			}
			h.run(line+" hca:4").exits(exitFailure, "1, 2, 3").prints()
		}
	})
}

func TestQPsOfOnePort(t *testing.T) {
	onFake(t, withDevices(threePorts()), func(t *testing.T, h fakeHost) {
		h.Device("hca").AddOwner(inventory.Owner{PID: 42, QPs: 2}) // The fake puts them on port 1.
		for query, want := range map[string]string{"hca": "1 1", "hca:1": "1 1", "hca:2": ""} {
			test.Equal(t, query, portsIn(h.run("qps "+query).exits(exitOK).stdout), want)
		}
	})
}

func TestAnotherPortsFailureCostsNothing(t *testing.T) {
	d := threePorts()
	d.Err = syscall.EIO
	d.Unread = []inventory.Unread{{Part: inventory.PartCounters, Port: test.Ptr[uint32](2), Kind: inventory.UnreadFailed, Err: syscall.EIO}}
	onFake(t, withDevices(d), func(_ *testing.T, h fakeHost) {
		h.run("show hca:1 hca:3").exits(exitOK)
		h.run("show hca:1 hca:2").exits(exitFailure, syscall.EIO.Error())
	})
}
