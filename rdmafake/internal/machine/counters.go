package machine

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"

	"github.com/rdmanl/rdmanl/inventory"
)

// mlx5Optional names mlx5's optional counters, in the order of its counters.c. No
// other driver has any.
var mlx5Optional = []string{
	"cc_rx_ce_pkts", "cc_rx_cnp_pkts", "cc_tx_cnp_pkts",
	"rdma_tx_packets", "rdma_tx_bytes", "rdma_rx_packets", "rdma_rx_bytes",
}

// optionalCounters returns the optional counters of a port. A snapshot shows only
// those that are on. In switchdev mode, where a port's counters start with "vport_",
// the optional ones are the whole device's.
func optionalCounters(pci *inventory.PCI, counters map[string]uint64) []string {
	isVport := func(name string) bool { return strings.HasPrefix(name, "vport_") }
	if pci == nil || pci.VendorID != "15b3" || len(counters) == 0 || slices.ContainsFunc(slices.Collect(maps.Keys(counters)), isVport) {
		return nil
	}
	return mlx5Optional
}

// CounterNames returns the names of the port's hardware counters, on or off, by index.
// The optional ones come last, as setup_hw_port_stats demands.
func (p *Port) CounterNames() []string {
	return append(slices.DeleteFunc(slices.Sorted(maps.Keys(p.Info.Counters)), p.IsOptional), p.Optional...)
}

// IsOptional reports whether the counter can be turned on and off.
func (p *Port) IsOptional(name string) bool { return slices.Contains(p.Optional, name) }

// EnableCounters follows nldev_stat_set_counter_dynamic_doit. A counter that is turned
// on starts from zero.
func (d *Device) EnableCounters(p *Port, indices []uint32) error {
	if !p.HasCounters {
		return syscall.EINVAL
	}
	names := p.CounterNames()
	on := make(map[string]bool)
	for _, i := range indices {
		if uint64(i) >= uint64(len(names)) || !p.IsOptional(names[i]) {
			return syscall.EINVAL
		}
		on[names[i]] = true
	}
	for _, name := range p.Optional {
		if _, wasOn := p.Info.Counters[name]; !on[name] {
			delete(p.Info.Counters, name)
		} else if !wasOn {
			p.Info.Counters[name] = 0
		}
	}
	d.touch()
	return nil
}

// UpdateCounter applies update to each counter of that name on a port, or for port 0
// on the device.
func (d *Device) UpdateCounter(number uint32, name string, update func(uint64) uint64) error {
	var sets []map[string]uint64
	if number == 0 {
		sets = append(sets, d.Info.Counters)
	}
	if p, err := d.port(number); err == nil {
		sets = append(sets, p.Info.Counters, p.Info.StandardCounters)
		if p.Netdev != nil {
			sets = append(sets, p.Netdev.Counters)
		}
	} else if number != 0 {
		return err
	}
	found := false
	var others []string
	for _, set := range sets {
		if value, ok := set[name]; ok {
			set[name], found = update(value), true
		}
		others = slices.AppendSeq(others, maps.Keys(set))
	}
	if !found {
		slices.Sort(others)
		return fmt.Errorf("port %d of %q has no counter %q; it has %q", number, d.Info.Name, name, others)
	}
	d.touch()
	return nil
}
