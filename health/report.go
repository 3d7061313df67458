package health

import (
	"fmt"
	"slices"

	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/inventory"
)

// A Report is the result of [Check].
type Report struct {
	// Problems has the critical ones first. It and Unchecked are empty, and not nil, if there are none.
	Problems  []Problem   `json:"problems"`
	Unchecked []Unchecked `json:"unchecked"`
	// Devices and ActivePorts count what was judged.
	Devices     int `json:"devices"`
	ActivePorts int `json:"active_ports"`
	// Baseline is what to pass as the earlier snapshot next time. Unlike the latest snapshot, it
	// remembers a card that has gone and a link that was better, and lets slow errors add up.
	// It shares memory with both snapshots, and is nil only if both are.
	Baseline *inventory.Snapshot `json:"-"`
}

// A Place says where a problem is. The zero Place is the whole host.
type Place struct {
	// Device is a device's name, or empty. NetNS is that device's, as in [inventory.Device].
	Device string           `json:"device,omitzero"`
	NetNS  *inventory.NetNS `json:"netns,omitzero"`
	// Port is nil unless one port is meant.
	Port *uint32 `json:"port,omitzero"`
	// PCIAddress is the device's, or that of a card without one, or that of the lower end of a
	// PCIe link above the device. It is empty for a software device.
	PCIAddress string `json:"pci_address,omitzero"`
}

// A Problem is something wrong with a host.
type Problem struct {
	Kind     Kind     `json:"kind"`
	Severity Severity `json:"severity"`
	Place
	// Counter names the counter that shows the problem, or the kind of object that is near its limit, or is empty.
	Counter string `json:"counter,omitzero"`
	// Message is one sentence with the cause and what to do. It does not repeat the Place.
	Message string `json:"message"`
	// Event is true for something that happened between the two snapshots. With
	// [Report.Baseline] it is reported once.
	Event bool `json:"event,omitzero"`
}

// An Unchecked is a kind of problem that could be neither found nor ruled out.
type Unchecked struct {
	Kind Kind `json:"kind"`
	// Severity is the worst that the problem could have.
	Severity Severity `json:"severity"`
	Place
	Reason Reason `json:"reason"`
	// Message gives the cause, and the cure if there is one.
	Message string `json:"message"`
}

// A Severity says how bad a problem is. Neither it nor a Kind, Reason or Verdict is ever empty.
type Severity string

// The severities.
const (
	Warning  Severity = "warning"  // jobs can run, and someone should look
	Critical Severity = "critical" // the host is not fit for a job
)

// A Reason says why something is [Unchecked].
type Reason string

// The reasons.
const (
	// Hidden means that a part was asked for, and could not be seen or read.
	Hidden Reason = "hidden"
	// NotRead means that the snapshot was taken without a part, or by a release that lacked it.
	NotRead Reason = "not_read"
	// NoBasis means that there is nothing to judge by, such as an earlier snapshot.
	NoBasis Reason = "no_basis"
)

// A Verdict sums up a [Report].
type Verdict string

// The verdicts.
const (
	Fit     Verdict = "fit"     // no problem is critical
	Unfit   Verdict = "unfit"   // a problem is critical
	Unknown Verdict = "unknown" // no problem is critical, but what could show one is [Hidden]
)

// Verdict says whether the host is fit for a job. That of the zero Report is Unknown.
func (r Report) Verdict() Verdict {
	switch {
	case slices.ContainsFunc(r.Problems, func(p Problem) bool { return p.Severity == Critical }):
		return Unfit
	case r.Devices == 0, slices.ContainsFunc(r.Unchecked, func(u Unchecked) bool { return u.Severity == Critical && u.Reason == Hidden }):
		return Unknown
	}
	return Fit
}

// String returns text such as "mlx5_0 port 1", with unprintable names quoted.
func (p Place) String() string {
	text := "host"
	switch {
	case p.Device != "":
		text = errs.Printable(p.Device)
	case p.PCIAddress != "":
		text = errs.Printable(p.PCIAddress)
	}
	if p.Port != nil {
		text += fmt.Sprint(" port ", *p.Port)
	}
	if p.NetNS != nil {
		text += " in " + errs.Printable(p.NetNS.Path)
	}
	return text
}

// String returns one line, such as "critical: mlx5_0 port 1: MESSAGE [port_down]".
func (p Problem) String() string {
	return fmt.Sprintf("%s: %v: %s [%s]", p.Severity, p.Place, p.Message, p.Kind)
}

// String returns one line, as [Problem.String] does.
func (u Unchecked) String() string {
	return fmt.Sprintf("unchecked: %v: %s [%s]", u.Place, u.Message, u.Kind)
}
