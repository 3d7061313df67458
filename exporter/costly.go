package exporter

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rdmanl/rdmanl/inventory"
)

const (
	// costlyParts are those that package health needs and that are too costly for every scrape.
	costlyParts = ofDevices | inventory.PartFunctions | inventory.PartHost
	ofDevices   = inventory.PartNodes | inventory.PartPCIePath | inventory.PartGIDTable

	// costlyInterval is how long a reading of them is used while nothing is seen to change.
	costlyInterval = time.Minute
)

// A costlyReader reads the costlyParts now and then, and adds them to each scrape's snapshot.
type costlyReader struct {
	omit inventory.Part
	last atomic.Pointer[costlyReading]
}

// A costlyReading is a snapshot of the costlyParts, and the outline of the scrape that took it.
type costlyReading struct {
	*inventory.Snapshot
	outline string
}

// addTo returns a copy of s that has the costly parts too, or nil for nil.
func (r *costlyReader) addTo(ctx context.Context, host *inventory.Host, s *inventory.Snapshot) *inventory.Snapshot {
	if s == nil {
		r.last.Store(nil) // If ib_core is loaded again, other devices can have the same outline.
		return nil
	}
	parts, outline := r.parts(s.Parts), outlineOf(s)
	if last := r.last.Load(); last != nil && last.outline == outline && time.Since(last.Time) < costlyInterval {
		return merge(s, last.Snapshot, parts, nil)
	}
	costly, err := host.WithParts(parts).Snapshot(ctx)
	if err == nil && ctx.Err() == nil {
		r.last.Store(&costlyReading{costly, outline})
	}
	return merge(s, costly, parts, err)
}

// parts returns the costly parts that are not omitted and need no more than a scrape reads.
func (r *costlyReader) parts(scraped inventory.Part) inventory.Part {
	parts := costlyParts &^ r.omit
	if r.omit&inventory.PartSysfs != 0 {
		parts &= inventory.PartHost
	}
	if scraped&inventory.PartPCI == 0 {
		parts &^= inventory.PartPCIePath
	}
	if scraped&inventory.PartLink == 0 {
		parts &^= inventory.PartGIDTable
	}
	return parts
}

// outlineOf describes what the costly parts depend on, as far as a scrape shows it.
func outlineOf(s *inventory.Snapshot) string {
	var text strings.Builder
	fmt.Fprintln(&text, s.Elsewhere)
	for _, d := range s.Devices {
		fmt.Fprintln(&text, keyOf(d.Index, d.NodeGUID, d.NetNS), d.Err == nil)
		if d.PCI != nil {
			fmt.Fprintln(&text, d.PCI.LinkSpeed, d.PCI.LinkWidth)
		}
		for _, p := range d.Ports {
			if !p.Unused {
				fmt.Fprintln(&text, p.Number, p.State, p.NetdevIndex)
			}
		}
	}
	return text.String()
}

// merge returns a copy of s with the given parts of costly, and changes neither. err came with
// costly, which may be nil.
func merge(s, costly *inventory.Snapshot, parts inventory.Part, err error) *inventory.Snapshot {
	if costly == nil {
		costly = &inventory.Snapshot{Unread: unread(parts&^ofDevices, err)}
	}
	whole := *s
	whole.Parts |= parts
	whole.Functions, whole.BootID, whole.InitialNetNS = costly.Functions, costly.BootID, costly.InitialNetNS
	whole.Unread = slices.Concat(s.Unread, costly.Unread)

	read := make(map[deviceKey]*inventory.Device, len(costly.Devices))
	for i, d := range costly.Devices {
		read[keyOf(d.Index, d.NodeGUID, d.NetNS)] = &costly.Devices[i]
	}
	whole.Devices = slices.Clone(s.Devices)
	for i := range whole.Devices {
		d := &whole.Devices[i]
		if from := read[keyOf(d.Index, d.NodeGUID, d.NetNS)]; from != nil {
			mergeDevice(d, from)
		} else {
			d.Unread = slices.Concat(d.Unread, unread(parts&ofDevices, cmp.Or(err, os.ErrNotExist)))
		}
	}
	return &whole
}

func mergeDevice(d, from *inventory.Device) {
	d.Nodes = from.Nodes
	if d.PCI != nil && from.PCI != nil {
		pci := *d.PCI
		pci.Path, d.PCI = from.PCI.Path, &pci
	}
	d.Ports = slices.Clone(d.Ports)
	for i := range min(len(d.Ports), len(from.Ports)) {
		d.Ports[i].GIDTable = from.Ports[i].GIDTable
	}
	for _, u := range from.Unread {
		if u.Part&ofDevices == 0 {
			continue
		}
		d.Unread = append(slices.Clip(d.Unread), u)
		// The scrape has just read the device, so being hidden, gone or late here does not make it fail.
		if u.Kind != inventory.UnreadHidden && u.Kind != inventory.UnreadGone && u.Kind != inventory.UnreadDeadline {
			d.Err = cmp.Or(d.Err, u.Err)
		}
	}
}

// unread lists each of the parts as lost to err.
func unread(parts inventory.Part, err error) (list []inventory.Unread) {
	kind := inventory.UnreadFailed
	switch reasonOf(err) {
	case reasonGone:
		kind = inventory.UnreadGone
	case reasonTimeout:
		kind = inventory.UnreadDeadline
	}
	for ; parts != 0; parts &= parts - 1 {
		list = append(list, inventory.Unread{Part: parts & -parts, Kind: kind, Err: err})
	}
	return list
}
