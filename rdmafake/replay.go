package rdmafake

import (
	"github.com/rdmanl/rdmanl/internal/platform"
	"github.com/rdmanl/rdmanl/inventory"
)

// This file makes a system a [platform.Replay].

var _ platform.Replay = system{}

func (s system) RecordedOfHost(part uint) error {
	return s.machine.Read(func() error { return s.machine.RecordedOfHost(inventory.Part(part)) })
}

func (s system) SavedInPod() bool { return s.machine.InPod }

func (s system) GIDTable(index, port uint32) *platform.GIDTable {
	table, _ := read(s.machine, func() *inventory.GIDTable { return s.machine.GIDTable(index, port) }) // A closed Machine has no tables.
	return (*platform.GIDTable)(table)
}

func (s system) UsableGIDs(index, port uint32) map[int]bool {
	usable, _ := read(s.machine, func() map[int]bool { return s.machine.UsableGIDs(index, port) }) // A closed Machine has no tables.
	return usable
}

func (s system) Recorded(index uint32, part uint, port *uint32) error {
	return s.machine.Read(func() error {
		if d := s.machine.Device(index); d != nil {
			return d.Recorded(inventory.Part(part), port)
		}
		return nil
	})
}
