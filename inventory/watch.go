package inventory

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/platform"
	"github.com/rdmanl/rdmanl/inventory/internal/locate"
	"github.com/rdmanl/rdmanl/inventory/internal/wake"
)

// An EventType says what an [Event] reports.
type EventType string

// The types of event. A device that moves to another network namespace is
// removed in one and added in the other, with the same index. A
// device that starts or stops passing the filter by a rename is added or removed too.
const (
	EventAdded     EventType = "added"      // the device is there
	EventSynced    EventType = "synced"     // every device that is there has been added
	EventRemoved   EventType = "removed"    // the device is gone
	EventRenamed   EventType = "renamed"    // OldName became Device.Name
	EventNetdev    EventType = "netdev"     // Port's netdev came, went or was renamed
	EventPortState EventType = "port_state" // Port's State or PhysState changed
	EventPod       EventType = "pod"        // the pod or container in Device.NetNS changed
	EventFailing   EventType = "failing"    // Device.Err says why its ports may be out of date
	EventRecovered EventType = "recovered"  // a failing device answers again
)

// An Event is a change that [Host.Watch] has seen.
type Event struct {
	Type EventType `json:"type"`
	// Time is when the change was seen.
	Time time.Time `json:"time"`
	// Device is the latest that is known of the device: its identity, and what
	// netlink says of its ports, without counters. [Host.Find] gives the rest.
	// It is zero for EventSynced.
	Device Device `json:"device,omitzero"`
	// OldName is set for EventRenamed.
	OldName string `json:"old_name,omitzero"`
	// Port and OldPort are set for EventNetdev and EventPortState. OldPort is
	// zero if the port could not be read before.
	Port    Port `json:"port,omitzero"`
	OldPort Port `json:"old_port,omitzero"`
}

// Watch yields an [EventAdded] for each device that passes the filter, then
// [EventSynced], then every change. If devices come and go too fast to be listed,
// EventSynced waits until they can be, and changes can precede it.
//
// Storing the Device of every event but EventSynced under its Index, and
// deleting it on [EventRemoved], keeps a map of devices current in
// their names, netdevs and port states. Other fields, such as a LID or a GUID,
// change without an event.
//
// These changes are reported at once, on every kernel and without privilege: a device is
// added, removed, renamed or moved, or a port goes up or down with a netdev that is in the
// namespace. Others, such as the state of an InfiniBand port, are reported within
// [Config.PollInterval]. Watch reports the difference between two polls, so a slow
// consumer misses nothing that lasts, but a change that is undone before the next poll
// can go unseen. From Linux 6.12, a device that came and went between two polls is usually
// reported, with only its index and name.
//
// With [Config.AllNamespaces], a move is [EventRemoved] and then [EventAdded] with the same Index.
// If the caller may not read some namespace at the start, the sequence ends with an
// error that matches [os.ErrPermission].
//
// The sequence ends with an error: ctx's, [os.ErrClosed], or the reason why
// the devices cannot be listed. Leaving the loop releases everything.
func (h *Host) Watch(ctx context.Context) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		if h.isClosed() {
			yield(Event{}, errClosed)
			return
		}
		bounded, cancel := h.untilClosed(ctx)
		defer cancel()
		waker, poll := wake.Start(bounded, wake.Config{
			Namespace: h.locator.Namespace, Subscribe: h.subscribe, Excludes: h.filtersOut,
			AllNamespaces: h.config.AllNamespaces, PollInterval: h.config.PollInterval,
		})
		defer waker.Stop()
		for w := (watcher{host: h, highest: -1}); ; poll = waker.Wait(w.ports()) {
			events, err := w.poll(ctx, poll)
			if err != nil {
				yield(Event{}, err)
				return
			}
			for _, event := range events {
				if !yield(event, nil) {
					return
				}
			}
		}
	}
}

func (h *Host) subscribe() (platform.Monitor, error) {
	var opened locate.Closers
	defer opened.Close() // The monitor has a socket of its own.
	home, err := h.locator.OpenHome(&opened)
	if err != nil {
		// The waker would give up on ErrUnsupported, although ib_core can be loaded before
		// the first poll. If the failure lasts, the next poll ends the Watch.
		return nil, errors.New("RDMA netlink cannot be opened now")
	}
	return home.Conn.Subscribe()
}

// A watcher holds what a Watch has reported.
type watcher struct {
	host    *Host
	known   map[uint32]watched // nil before the first poll
	highest int64              // the highest index that a poll has seen
	synced  bool               // EventSynced has been sent
}

// A watched is a device as a poll found it.
type watched struct {
	Device
	// cookie tells its namespace from a later one with the same inode. It is 0 if it is not known.
	cookie uint64
}

// inSameNamespace reports whether two polls found a device in one network namespace.
func (d watched) inSameNamespace(old watched) bool {
	return d.NetNS.orZero().Inode == old.NetNS.orZero().Inode && (d.cookie == old.cookie || d.cookie == 0 || old.cookie == 0)
}

func (w *watcher) ports() (ports []wake.Port) {
	for _, d := range w.known {
		for _, p := range d.Ports {
			ports = append(ports, wake.Port{Device: d.Name, Netdev: p.Netdev, NetdevIndex: p.NetdevIndex, InfiniBand: p.LinkLayer == LinkLayerInfiniBand})
		}
	}
	return ports
}

// poll reads the devices and returns what has changed.
func (w *watcher) poll(ctx context.Context, p wake.Poll) ([]Event, error) {
	h := w.host
	listed, listErr := h.list(ctx, locate.Options{})
	devices := w.read(ctx, listed.Devices, p)
	listed.close()
	if err := h.ended(ctx); err != nil {
		return nil, err
	}
	// After the first poll, a list that hangs is tried again at the next.
	if listFailed(listErr) && (w.known == nil || !errors.Is(listErr, os.ErrDeadlineExceeded)) {
		return nil, listErr
	}
	// EventSynced and EventRemoved wait for a whole list, which never comes if a namespace
	// is out of the caller's reach.
	if errors.Is(listErr, os.ErrPermission) || errors.Is(listErr, os.ErrInvalid) {
		return nil, listErr
	}

	current := make(map[uint32]watched, len(devices))
	if listErr != nil {
		maps.Copy(current, w.known) // A device that the list lacks may still be there.
	}
	for _, d := range devices {
		if errors.Is(d.Err, os.ErrNotExist) {
			delete(current, d.Index)
			continue
		}
		d.Duration = 0
		d.Ports = withLastKnown(d.Device, w.known[d.Index].Ports)
		current[d.Index] = d
	}
	// Additions come last, so that a name is freed before a new device takes it.
	events := removalsAndChanges(w.known, current)
	if listErr == nil {
		events = append(events, w.shortLived(p.Registered, current)...)
	}
	events = append(events, additions(w.known, current)...)
	// A consumer drops the devices that it has not heard of by EventSynced, so that
	// must wait for a whole list.
	if listErr == nil && !w.synced {
		w.synced = true
		events = append(events, Event{Type: EventSynced})
	}
	w.known = current
	for index := range current {
		w.highest = max(w.highest, int64(index))
	}
	now := time.Now()
	for i := range events {
		events[i].Time = now
		// The consumer may change its copy.
		d := &events[i].Device
		d.Ports, d.Unread, d.NetNS = slices.Clone(d.Ports), slices.Clone(d.Unread), d.NetNS.clone()
	}
	return events, nil
}

// read describes the listed devices. It asks a driver about its ports, which on hardware
// takes firmware commands, only if the poll says so or the device is new, failing, renamed
// or moved. The other devices keep their ports from the last poll.
func (w *watcher) read(ctx context.Context, listed []locate.Device, p wake.Poll) (devices []watched) {
	var toRead []locate.Device
	for _, l := range listed {
		d := watched{newDevice(l), cookieOf(l)}
		old, known := w.known[l.Index]
		if p.Covers(l.Name) || !known || old.Err != nil || old.Name != l.Name || !d.inSameNamespace(old) {
			toRead = append(toRead, l)
			continue
		}
		d.Ports = old.Ports
		devices = append(devices, d)
	}
	for i, d := range w.host.describe(ctx, kindPortStates, toRead, PartLink) {
		devices = append(devices, watched{d, cookieOf(toRead[i])})
	}
	return devices
}

// cookieOf returns 0 for the host's namespace, which no other replaces.
func cookieOf(d locate.Device) uint64 {
	if d.NetNS == nil {
		return 0
	}
	return d.Sockets.Cookie()
}

// withLastKnown fills in the ports that could not be read this time.
func withLastKnown(d Device, last []Port) []Port {
	ports := slices.DeleteFunc(d.Ports, func(p Port) bool { return d.UnreadOf(PartLink, p.Number) != nil })
	for _, old := range last {
		if i, found := searchPort(ports, old.Number); !found {
			ports = slices.Insert(ports, i, old)
		}
	}
	return ports
}

func searchPort(ports []Port, number uint32) (int, bool) {
	return slices.BinarySearchFunc(ports, number, func(p Port, n uint32) int { return cmp.Compare(p.Number, n) })
}

// shortLived reports the devices that were announced, but gone again before any
// poll saw them. The kernel gives each new device a higher index, so an event for
// an index up to w.highest is about a device that has been dealt with.
func (w *watcher) shortLived(registered []rdmanl.Event, current map[uint32]watched) []Event {
	var events []Event
	for _, r := range registered {
		if _, seen := current[r.DevIndex]; seen || int64(r.DevIndex) <= w.highest {
			continue
		}
		d := Device{Index: r.DevIndex, Name: r.DevName}
		events = append(events, Event{Type: EventAdded, Device: d}, Event{Type: EventRemoved, Device: d})
	}
	return events
}

// stayed reports whether two polls have a device in the same network namespace. A move has no
// event of its own, because the kernel answers for a moved device as for a deleted one.
func stayed(index uint32, before, after map[uint32]watched) bool {
	old, wasThere := before[index]
	d, isThere := after[index]
	return wasThere && isThere && d.inSameNamespace(old)
}

func removalsAndChanges(before, after map[uint32]watched) []Event {
	var events []Event
	indices := slices.Sorted(maps.Keys(before))
	for _, index := range indices {
		if !stayed(index, before, after) {
			events = append(events, Event{Type: EventRemoved, Device: before[index].Device})
		}
	}
	for _, index := range indices {
		if stayed(index, before, after) {
			events = append(events, changes(before[index], after[index])...)
		}
	}
	return events
}

func additions(before, after map[uint32]watched) []Event {
	var events []Event
	for _, index := range slices.Sorted(maps.Keys(after)) {
		if stayed(index, before, after) {
			continue
		}
		events = append(events, Event{Type: EventAdded, Device: after[index].Device})
		if after[index].Err != nil {
			events = append(events, Event{Type: EventFailing, Device: after[index].Device})
		}
	}
	return events
}

func changes(old, now watched) []Event {
	var events []Event
	d := now.Device
	if old.Name != d.Name {
		events = append(events, Event{Type: EventRenamed, Device: d, OldName: old.Name})
	}
	// Without a cookie, another path is the only sign of a new namespace that has the old inode.
	if was, is := old.NetNS.orZero(), d.NetNS.orZero(); was.PodUID != is.PodUID || was.ContainerID != is.ContainerID || now.cookie == 0 && was.Path != is.Path {
		events = append(events, Event{Type: EventPod, Device: d})
	}
	switch {
	case old.Err == nil && d.Err != nil:
		events = append(events, Event{Type: EventFailing, Device: d})
	case old.Err != nil && d.Err == nil:
		events = append(events, Event{Type: EventRecovered, Device: d})
	}
	for _, port := range d.Ports {
		var was Port
		if i, found := searchPort(old.Ports, port.Number); found {
			was = old.Ports[i]
		}
		if was.Netdev != port.Netdev || was.NetdevIndex != port.NetdevIndex {
			events = append(events, Event{Type: EventNetdev, Device: d, Port: port, OldPort: was})
		}
		if was.State != port.State || was.PhysState != port.PhysState {
			events = append(events, Event{Type: EventPortState, Device: d, Port: port, OldPort: was})
		}
	}
	return events
}
