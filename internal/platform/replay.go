package platform

// A Replay is a [System] that stands for a saved snapshot, as rdmafake's does.
type Replay interface {
	// Recorded returns the error to report for an inventory.Part, or for the whole device if part
	// is 0, since plain files can neither fail nor hang. port is as in inventory.Unread.
	Recorded(device uint32, part uint, port *uint32) error
	// RecordedOfHost is like Recorded, for a part that is of no one device. Part 0
	// stands for the list of devices.
	RecordedOfHost(part uint) error
	// SavedInPod is true if the snapshot was not known to be of the initial network namespace.
	SavedInPod() bool
	// GIDTable returns the summary of a port's GID table, or nil to have it made from sysfs. A
	// snapshot can have the summary without the entries.
	GIDTable(device, port uint32) *GIDTable
	// UsableGIDs says by index which of a port's GIDs are usable, and lacks those of which that is
	// not known. It is nil to have the interfaces decide.
	UsableGIDs(device, port uint32) map[int]bool
}

// A GIDTable is an inventory.GIDTable. A Size of zero stands for none.
type GIDTable struct {
	Size         int
	Full, Usable bool
}

// ReplayOf returns system as a Replay. That of a real system has recorded nothing.
func ReplayOf(system System) Replay {
	if replay, ok := system.(Replay); ok {
		return replay
	}
	return noReplay{}
}

type noReplay struct{}

func (noReplay) Recorded(uint32, uint, *uint32) error { return nil }
func (noReplay) RecordedOfHost(uint) error            { return nil }
func (noReplay) SavedInPod() bool                     { return false }
func (noReplay) GIDTable(_, _ uint32) *GIDTable       { return nil }
func (noReplay) UsableGIDs(_, _ uint32) map[int]bool  { return nil }
