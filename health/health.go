// Package health says whether a host is fit for a job. It needs no configuration, because it
// compares a host's cards with each other and with their own past.
//
// [Check] is a pure function of snapshots from package inventory, so it also judges saved ones.
// What it cannot judge it lists as [Unchecked]. The table of rules is in rules.go.
package health

import (
	"cmp"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/rdmanl/rdmanl/inventory"
)

// Parts is what [Check] judges. Pass it to [inventory.Host.WithParts].
const Parts = inventory.PartCounters | inventory.PartStandardCounters | inventory.PartDeviceCounters | inventory.PartResources |
	inventory.PartPCI | inventory.PartCard | inventory.PartNodes | inventory.PartLink | inventory.PartIPoIB | inventory.PartNetdev | inventory.PartRate |
	inventory.PartPCIePath | inventory.PartGIDTable | inventory.PartFunctions | inventory.PartHost

// Expect says what a host should have, beyond what its own cards and past show. The zero
// Expect asks for nothing more.
type Expect struct {
	// Ports is how many ports must be active, at Rate bits per second or more. With a Rate and
	// no Ports, every active port must have that rate.
	Ports int
	Rate  uint64
	// Like is a snapshot of a good host, whose cards and links this one must have too, or nil.
	Like *inventory.Snapshot
	// Only names the devices or ports to judge, as [inventory.Device.Select] takes them. The others
	// serve only for comparison. Nil judges all, and a name that matches nothing is [DeviceMissing].
	Only []string
	// Exclude names those to leave out altogether, such as a management card.
	Exclude []string
	// Strict makes every warning critical.
	Strict bool
}

// Check judges the snapshot now, which should have the [Parts]. A nil now stands for a kernel
// without RDMA, on which [inventory.Host.Snapshot] gives none.
//
// earlier is a snapshot of the same host, or better the last [Report.Baseline]. It shows what has
// gone, become slower or counted errors. It can be nil, or from before a reboot. A nil expect is the zero one.
func Check(now, earlier *inventory.Snapshot, expect *Expect) Report {
	h := newHost(cmp.Or(now, &inventory.Snapshot{Parts: Parts}), earlier, *cmp.Or(expect, &Expect{}))
	report := Report{Problems: []Problem{}, Unchecked: []Unchecked{}, Devices: len(h.judged), ActivePorts: len(h.activeMainPorts())}
	for _, r := range rules {
		r.apply(h, &report)
	}
	slices.SortStableFunc(report.Problems, func(a, b Problem) int { return cmp.Compare(a.Severity, b.Severity) })
	report.Baseline = earlier
	if now != nil {
		report.Baseline = h.baseline()
	}
	return report
}

// Failure returns the report on a host of which err kept any snapshot from being taken. The verdict is
// Unfit if the kernel's list of devices hangs, and otherwise Unknown.
func Failure(err error) Report {
	report := Report{Problems: []Problem{}, Unchecked: []Unchecked{}}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		report.Problems = []Problem{{Kind: DeviceHung, Severity: Critical, Message: "the kernel's list of devices hangs, so a driver is stuck; look in the kernel's log, then reboot"}}
	} else {
		report.Unchecked = []Unchecked{{Kind: NoDevice, Severity: Critical, Reason: Hidden, Message: strings.TrimPrefix(errorText(err), "rdmanl: ")}}
	}
	return report
}
