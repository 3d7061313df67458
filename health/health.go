// Package health says whether a host is fit for a job.
package health

import "github.com/rdmanl/rdmanl/inventory"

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

// Check judges the snapshot now.
func Check(now, earlier *inventory.Snapshot, expect *Expect) Report { return Report{} }
