//go:build unix

package main

import (
	"encoding/json"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake"
)

func TestWatchTellsEachChange(t *testing.T) {
	snapshot := withDevices(inventory.Device{Name: "a", Ports: []inventory.Port{{State: rdmanl.PortStateActive, Netdev: "eth0"}, {}}})
	onFake(t, snapshot, func(t *testing.T, h fakeHost) {
		a := h.Device("a")
		r := h.follow("watch",
			func() { a.SetPortState(2, rdmanl.PortStateDown) },
			func() { a.Fail(syscall.EIO) },
			a.Recover,
			func() { test.Check(t, h.Conn().Rename(rdmanl.RenameReq{DevIndex: a.Index(), DevName: "b"})) },
			func() { h.AddDevice(inventory.Device{Name: "two\nlines"}) },
			a.Remove,
		).exits(exitOK)
		r.stdout = regexp.MustCompile(`(?m)^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d{3}  `).ReplaceAllString(r.stdout, "")
		r.prints(
			"a present, port 1 ACTIVE on eth0, port 2 -",
			"watching for changes",
			"a port 2 DOWN (DISABLED), was -",
			"a failing: inventory: a: rdmanl: get device 0 port 1: "+syscall.EIO.Error(),
			"a recovered",
			"b renamed, was a",
			`two\nlines added, port 1 ACTIVE`,
			"b removed",
		)
	})
}

func TestWatchAsJSON(t *testing.T) {
	onFake(t, rdmafake.EFA(1), func(t *testing.T, h fakeHost) {
		var events []string
		for line := range strings.Lines(h.follow("watch -json", h.Device("efa_0").Remove).exits(exitOK).stdout) {
			var event inventory.Event
			test.Check(t, json.Unmarshal([]byte(line), &event))
			events = append(events, string(event.Type)+" "+event.Device.Name)
		}
		test.Equal(t, "events", events, []string{"added efa_0", "synced ", "removed efa_0"})
	})
}
