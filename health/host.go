package health

import (
	"errors"
	"os"
	"slices"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/inventory"
)

// A host is a snapshot, arranged for the rules.
type host struct {
	now, earlier *inventory.Snapshot
	expect       Expect
	early        bool // now is from a release that did not list its parts

	// devices holds those that are not excluded, and judged those of them that Expect.Only allows.
	devices, judged []*device
	subjects        []subject
	// deviceAt has the first device on each PCI function, whatever expect says.
	deviceAt map[string]*inventory.Device
	// unmatched holds the names in Expect.Only that no device has.
	unmatched []string
	// lost holds the devices that only the earlier snapshot has, and lacking those that only Expect.Like has.
	lost, lacking []*device
	listed        map[sharedCause]bool
}

// A device is one of a snapshot's, with its counterparts. Each of those can be nil.
type device struct {
	inventory.Device
	ports []*port
	// main is true for a device that jobs depend on: a card or a software device. A VF or
	// sub-function comes and goes with its pod, so it is one only if it is named or there is no other.
	main      bool
	sameModel modelSummary
	// cardsActivePorts counts the active ports of all functions of its card.
	cardsActivePorts int
	// was is the device in the earlier snapshot, and good its match on the host of Expect.Like.
	was, good *device
	rises     *inventory.DeviceRates
	reported  []string // the counters whose rises have been reported
}

type port struct {
	inventory.Port
	judged bool
	// needed is true if every port of the host, or of one name in Expect.Only, is down. This
	// one is then reported even if it was never cabled.
	needed   bool
	rises    *inventory.CounterRates
	reported []string // the counters whose rises have been reported
}

func newHost(now, earlier *inventory.Snapshot, expect Expect) *host {
	expect.Like = withParts(expect.Like)
	h := &host{now: withParts(now), earlier: withParts(earlier), early: isEarly(now), expect: expect, listed: make(map[sharedCause]bool)}
	h.deviceAt = make(map[string]*inventory.Device)
	for i := range h.now.Devices {
		if d := &h.now.Devices[i]; d.PCI != nil && h.deviceAt[d.PCI.Address] == nil {
			h.deviceAt[d.PCI.Address] = d
		}
	}
	h.devices = slices.DeleteFunc(h.devicesOf(h.now), (*device).isGone)
	h.choose()
	for _, card := range groupBy(h.devices, (*device).slot) {
		active := activePorts(card)
		for _, d := range card {
			d.cardsActivePorts = active
		}
	}
	for _, peers := range groupBy(h.devices, (*device).modelKey) {
		summary := summarize(peers)
		for _, d := range peers {
			d.sameModel = summary
		}
	}
	h.pairWithEarlier()
	h.pairWithGood()

	h.subjects = []subject{{host: h}}
	for _, d := range h.judged {
		h.subjects = append(h.subjects, subject{h, d, nil})
		for _, p := range d.ports {
			if p.judged {
				h.subjects = append(h.subjects, subject{h, d, p})
			}
		}
	}
	return h
}

// devicesOf returns a snapshot's devices and ports, without those that are excluded or unused.
func (h *host) devicesOf(s *inventory.Snapshot) (devices []*device) {
	for _, found := range s.Devices {
		d := &device{Device: found}
		excluded, whole := d.selectPorts(h.expect.Exclude...)
		if whole {
			continue
		}
		for _, p := range d.Ports {
			if !p.Unused && !slices.Contains(excluded, p.Number) {
				d.ports = append(d.ports, &port{Port: p})
			}
		}
		devices = append(devices, d)
	}
	return devices
}

// selectPorts returns the numbers of the ports that the queries name, and whether one names all of d.
func (d *device) selectPorts(queries ...string) (numbers []uint32, whole bool) {
	for _, query := range queries {
		selected, ok := d.Select(query)
		if !ok {
			continue
		}
		// Select takes an interface for its whole device.
		if own := slices.DeleteFunc(slices.Clone(selected.Ports), func(p inventory.Port) bool { return p.Netdev != query }); len(own) > 0 && !d.IsSwitchdev() && d.Name != query {
			selected.Ports = own
		}
		whole = whole || len(selected.Ports) == len(d.Ports)
		for _, p := range selected.Ports {
			numbers = append(numbers, p.Number)
		}
	}
	return numbers, whole
}

// choose decides what is judged, and which devices are main ones.
func (h *host) choose() {
	if len(h.expect.Only) == 0 {
		h.judged = h.devices
		var all []subject
		for _, d := range h.devices {
			for _, p := range d.ports {
				p.judged, all = true, append(all, subject{h, d, p})
			}
		}
		for _, d := range mainDevices(h.devices) {
			d.main = true
		}
		cardInPod := len(h.lentCards()) > 0 || h.hasDevicesInPods() && len(h.now.Functions) == 0
		if !cardInPod && !slices.ContainsFunc(h.devices, func(d *device) bool { return d.Ports == nil }) {
			needOne(all)
		}
		return
	}
	for _, query := range h.expect.Only {
		var named []subject
		found := false
		for _, d := range h.devices {
			numbers, whole := d.selectPorts(query)
			if whole || numbers != nil {
				found, d.main = true, true
			}
			for _, p := range d.ports {
				if slices.Contains(numbers, p.Number) {
					p.judged, named = true, append(named, subject{h, d, p})
				}
			}
		}
		if needOne(named); !found {
			h.unmatched = append(h.unmatched, query)
		}
	}
	h.judged = slices.DeleteFunc(slices.Clone(h.devices), func(d *device) bool { return !d.main })
}

func mainDevices(devices []*device) []*device {
	all := slices.DeleteFunc(slices.Clone(devices), func(d *device) bool { return d.Parent != "" })
	if physical := slices.DeleteFunc(slices.Clone(all), (*device).isVirtual); len(physical) > 0 {
		return physical
	}
	return all
}

// needOne marks the main ports as needed if all are down.
func needOne(ports []subject) {
	ports = slices.DeleteFunc(ports, func(s subject) bool { return !isMainPort(s) })
	if !slices.ContainsFunc(ports, func(s subject) bool { return !s.port.isDown() }) {
		for _, s := range ports {
			s.port.needed = true
		}
	}
}

// hasDevicesInPods reports whether devices that the host has lent out were not read.
func (h *host) hasDevicesInPods() bool { return len(h.now.Elsewhere) > 0 && !h.isInPod() }

func (h *host) isInPod() bool {
	return h.now.Parts&inventory.PartHost != 0 && !h.now.InitialNetNS && h.now.BootID != "" // Both need procfs.
}

func (h *host) activeMainPorts() []subject {
	return slices.DeleteFunc(slices.Clone(h.subjects), func(s subject) bool { return !isActiveMainPort(s) })
}

func (d *device) isGone() bool { return errors.Is(d.Err, os.ErrNotExist) }

// isVirtual is true for a VF, a sub-function and a sub-device.
func (d *device) isVirtual() bool {
	return d.Parent != "" || d.SubFunction != "" || d.PCI != nil && d.PCI.VF
}

func (d *device) isPF() bool { return d.PCI != nil && !d.isVirtual() }

// isRepresentor is false if the snapshot does not say which ports are uplinks.
func (d *device) isRepresentor(p *port) bool { return d.MayBeRepresentor(p.Port) && d.knowsUplinks() }

func (d *device) knowsUplinks() bool {
	return slices.ContainsFunc(d.ports, func(p *port) bool { return p.Uplink })
}

// port returns nil if there is no such port, or no device.
func (d *device) port(number uint32) *port {
	if d != nil {
		for _, p := range d.ports {
			if p.Number == number {
				return p
			}
		}
	}
	return nil
}

// isActive is false for a nil port. A port in ACTIVE_DEFER recovers by itself, or goes down.
func (p *port) isActive() bool { return p != nil && p.State >= rdmanl.PortStateActive }

func (p *port) isDown() bool { return p.State == rdmanl.PortStateDown }

func (d *device) isActive() bool { return slices.ContainsFunc(d.ports, (*port).isActive) }

func (d *device) text() string { return errs.Printable(d.Name) }
