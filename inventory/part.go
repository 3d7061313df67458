package inventory

import (
	"encoding/json"
	"slices"
	"strings"
)

// A Part is a set of things to read about a device or the host. A device's identity and the
// numbers of its ports belong to no part, and zero asks for those alone.
type Part uint

// The parts. In JSON and in metrics they have the same names in snake case, such as
// "standard_counters", "pcie_path" and "gids".
const (
	PartCounters         Part = 1 << iota // Port.Counters; Port.Traffic needs it
	PartStandardCounters                  // Port.StandardCounters: on hardware, a firmware query each
	PartQPCounters                        // Port.QPCounters; needs PartCounters
	PartResources                         // Device.Resources: the kernel counts under a lock that making an object needs too
	PartNodes                             // Device.Nodes
	PartLink                              // a Port's states, netdev and subnet, and the first Port's link layer
	PartSysfs                             // stands for all the parts that come from sysfs
	PartRate                              // a Port's rate, width, speed and link layer; needs PartLink and PartNetdev
	PartIPoIB                             // the netdev of an InfiniBand Port; needs PartLink
	PartPCI                               // Device.PCI and Device.SubFunction
	PartCard                              // the card's model, description and PCIe link, which wakes a suspended card; needs PartPCI
	PartDeviceCounters                    // Device.Counters; needs PartCounters
	PartGIDs                              // Port.GIDs: a file for each slot of the table. Off by default
	PartNetdevCounters                    // Port.NetdevCounters; needs PartLink. Off by default
	PartNetdev                            // what a Port's netdev says, such as MTU, Bond and Uplink; needs PartLink
	PartPCIePath                          // PCI.Path: configuration space of each bridge, which is slow on a broken link; needs PartPCI. Off by default
	PartSRIOV                             // a PCI's NumVFs, TotalVFs and PFNetdev; needs PartPCI. Off by default
	PartPKeys                             // Port.PKeys: on hardware, a firmware query for each slot of the table; needs PartLink. Off by default
	PartGIDTable                          // Port.GIDTable; needs PartLink. Off by default
	PartFunctions                         // Snapshot.Functions: a few cached files for each PCI function of the host. Off by default
	PartHost                              // Snapshot.BootID and Snapshot.InitialNetNS. Off by default
	PartPCIeTree                          // PCI.Path without its links and AER, from cached files; needs PartPCI. Off by default
	PartGPUs                              // Snapshot.GPUs, at the cost of PartFunctions; needs PartPCI and PartPCIeTree. Off by default
)

// A source is where a part comes from.
type source uint8

const (
	fromNetlink source = iota
	fromSysfs
	fromNetdev
	fromProcfs
)

// A stage is a run of parts that can hang for one reason. While a device hangs in a stage,
// later calls still read the stages before it.
type stage uint8

const (
	// stageCounters takes no lock that another driver can hold.
	stageCounters stage = iota
	// stagePorts queries the ports, for which many drivers take the rtnl lock.
	stagePorts
	// stageBridges reads the configuration space of bridges, which is slow on a broken link.
	stageBridges
	// stageNetdevs always takes the rtnl lock.
	stageNetdevs
	// stageSRIOV takes the PCI function's lock, which is held for as long as adding VFs takes.
	stageSRIOV
)

// A partRow says how to read one part. It has one reader: ofDevice, ofPort to call for each
// port, or ofHost, which runs beside the devices and has no stage.
type partRow struct {
	part      Part
	name      string
	source    source
	stage     stage
	byDefault bool
	needs     Part
	ofDevice  func(*deviceReader) error
	ofPort    func(*deviceReader, *Port) error
	ofHost    func(*hostReader) error
}

// partTable is in the order of reading, so a part that hangs costs those below it.
var partTable = []partRow{
	{PartCounters, "counters", fromNetlink, stageCounters, true, 0, nil, (*deviceReader).readCounters, nil},
	{PartResources, "resources", fromNetlink, stageCounters, true, 0, (*deviceReader).readResources, nil, nil},
	{PartQPCounters, "qp_counters", fromNetlink, stageCounters, true, PartCounters, (*deviceReader).readQPCounters, nil, nil},
	{PartPCI, "pci", fromSysfs, stageCounters, true, 0, (*deviceReader).readPCI, nil, nil},
	{PartPCIeTree, "pcie_tree", fromSysfs, stageCounters, false, PartPCI, (*deviceReader).readPCIeTree, nil, nil},
	{PartNodes, "nodes", fromSysfs, stageCounters, true, 0, (*deviceReader).readNodes, nil, nil},
	{PartStandardCounters, "standard_counters", fromSysfs, stageCounters, true, 0, nil, (*deviceReader).readStandardCounters, nil},
	{PartDeviceCounters, "device_counters", fromSysfs, stageCounters, true, PartCounters, (*deviceReader).readDeviceCounters, nil, nil},
	{PartLink, "link", fromNetlink, stagePorts, true, 0, nil, (*deviceReader).readLink, nil},
	{PartCard, "card", fromSysfs, stagePorts, true, PartPCI, (*deviceReader).readCard, nil, nil},
	{PartIPoIB, "ipoib", fromSysfs, stagePorts, true, PartLink, nil, (*deviceReader).readIPoIB, nil},
	{PartGIDs, "gids", fromSysfs, stagePorts, false, 0, nil, (*deviceReader).readGIDs, nil},
	{PartPKeys, "pkeys", fromSysfs, stagePorts, false, PartLink, nil, (*deviceReader).readPKeys, nil},
	{PartPCIePath, "pcie_path", fromSysfs, stageBridges, false, PartPCI, (*deviceReader).readPCIePath, nil, nil},
	{PartNetdev, "netdev", fromNetdev, stageNetdevs, true, PartLink, nil, (*deviceReader).readNetdev, nil},
	{PartRate, "rate", fromSysfs, stageNetdevs, true, PartLink | PartNetdev, nil, (*deviceReader).readRate, nil},
	{PartNetdevCounters, "netdev_counters", fromNetdev, stageNetdevs, false, PartLink, nil, (*deviceReader).readNetdevCounters, nil},
	{PartGIDTable, "gid_table", fromSysfs, stageNetdevs, false, PartLink, nil, (*deviceReader).readGIDSummary, nil},
	{PartSRIOV, "sriov", fromSysfs, stageSRIOV, false, PartPCI, (*deviceReader).readSRIOV, nil, nil},
	{PartFunctions, "functions", fromSysfs, 0, false, 0, nil, nil, (*hostReader).readFunctions},
	{PartGPUs, "gpus", fromSysfs, 0, false, PartPCI | PartPCIeTree, nil, nil, (*hostReader).readGPUs},
	{PartHost, "host", fromProcfs, 0, false, 0, nil, nil, (*hostReader).readBoot},
}

func partsWhere(match func(partRow) bool) (parts Part) {
	for _, row := range partTable {
		if match(row) {
			parts |= row.part
		}
	}
	return parts
}

// These are set by init, because the readers in partTable refer to them.
var sysfsParts, hostParts Part

func init() {
	sysfsParts = partsWhere(func(row partRow) bool { return row.source == fromSysfs })
	hostParts = partsWhere(func(row partRow) bool { return row.ofHost != nil })
}

// DefaultParts returns the parts that a Host reads if its [Config] is zero.
func DefaultParts() Part { return partsWhere(func(row partRow) bool { return row.byDefault }) }

// expand replaces PartSysfs with the parts that it stands for.
func (p Part) expand() Part {
	if p&PartSysfs != 0 {
		return p&^PartSysfs | sysfsParts
	}
	return p
}

// withNeeds returns the parts to read if p is asked for.
func (p Part) withNeeds() (parts Part) {
	for _, row := range partTable {
		if p.expand()&row.part != 0 {
			parts |= row.part | row.needs
		}
	}
	return parts
}

// without returns p less the omitted parts, and less those that need them.
func (p Part) without(omit Part) Part {
	return p &^ partsWhere(func(row partRow) bool { return omit.expand()&(row.part|row.needs) != 0 })
}

func (p Part) names() []string {
	names := []string{}
	for _, row := range partTable {
		if p.expand()&row.part != 0 {
			names = append(names, row.name)
		}
	}
	return names
}

// partsNamed ignores a name that it does not know, which a later release may have written.
func partsNamed(names ...string) Part {
	return partsWhere(func(row partRow) bool { return slices.Contains(names, row.name) })
}

// String returns the names of the parts, with commas between them.
func (p Part) String() string { return strings.Join(p.names(), ", ") }

// MarshalJSON writes a list of the parts' names.
func (p Part) MarshalJSON() ([]byte, error) { return json.Marshal(p.names()) }

// UnmarshalJSON reads what MarshalJSON writes.
func (p *Part) UnmarshalJSON(data []byte) error {
	var names []string
	err := json.Unmarshal(data, &names)
	if names != nil && err == nil {
		*p = partsNamed(names...)
	}
	return err
}
