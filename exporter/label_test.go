//go:build unix

package exporter

import (
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
)

func TestNamesFromTheKernelAreEscaped(t *testing.T) {
	k := hostWith(t, inventory.Device{Name: "a\xff", Ports: []inventory.Port{{Counters: map[string]uint64{"b\n": 1}}}})
	k.Device("a\xff").AddOwner(inventory.Owner{PID: 42, Command: "\x1b[2J", QPs: 2})
	expect(t, collectorOf(t, Config{Owners: true}, k), `rdma_(port_hw_stat|owner_queue_pairs.*process)`,
		`rdma_owner_queue_pairs{command="\\x1b[2J",device="a\\xff",kind="process"} 2`,
		`rdma_port_hw_stat{counter="b\\x0a",device="a\\xff",port="1"} 1`)
}

// FuzzNames puts two names wherever the system supplies one. Its results are built by hand,
// because rdmafake refuses what no host could give, such as a PCI address of any bytes.
func FuzzNames(f *testing.F) {
	for _, pair := range [][2]string{
		{"\xff", "\xfe"}, {"\xff", "\ufffd"}, {"\xff", `\xff`}, {`\`, `\x5c`}, {"a\n", `a\n`},
		{"\u0085", "\x85"}, {"\xe2\x82", "\xe2"}, {`"} 1`, "\x1b[2J"}, {"\ufffd\xff", "\xff\ufffd"},
	} {
		f.Add(pair[0], pair[1])
	}
	f.Fuzz(func(t *testing.T, a, b string) {
		if a == b {
			return
		}
		snapshot := &inventory.Snapshot{Elsewhere: []string{a, b}}
		var owners []inventory.DeviceOwners
		ns := &inventory.NetNS{Inode: 7, Path: a, PodUID: a, ContainerID: a}
		counters := map[string]uint64{a: 1, b: 2}
		for _, name := range []string{a, b} {
			snapshot.Devices = append(snapshot.Devices, inventory.Device{
				Name: name, NetNS: ns, Protocol: a, Firmware: a, Parent: a,
				BoardID: a, AdapterType: a, NodeDescription: a, SubFunction: a, Counters: counters,
				PCI:       &inventory.PCI{Address: a, VendorID: a, DeviceID: a, Driver: a, PFAddress: a},
				Resources: map[string]inventory.Resource{a: {Limit: test.Ptr[uint64](1)}, b: {}},
				Ports: []inventory.Port{{
					Netdev: a, Speed: a, NetdevCounters: map[string]uint64{a: 1, "rx_dropped": 2}, Counters: counters, StandardCounters: counters, QPCounters: []inventory.QPCounter{{Counters: counters}},
				}},
			})
			owners = append(owners, inventory.DeviceOwners{Name: name, Owners: []inventory.Owner{
				process(a, 1, 0, 0), process(b, 1, 0, 0), {Kind: inventory.OwnerKernel, Module: a, ContainerID: a, PodUID: a, JobID: a, QPs: 1},
			}})
		}
		faults := map[string]uint64{a + " error": 1, b + " error": 2}
		snapshot.Devices = append(snapshot.Devices, inventory.Device{Index: 1, Name: a + b + "x", Counters: faults, Ports: []inventory.Port{{StandardCounters: faults}}})
		send := func(out sink) {
			out.withNetNS = true
			out.snapshot(snapshot, new(inventory.FaultTally).Add(snapshot))
			for _, d := range owners {
				out.of(labelsOf(d.Name, nil)).owners(rowsOf(d, &Config{QPStates: true, OwnerLimit: DefaultOwnerLimit}))
			}
		}
		wantSameText(t, send)
		c := prometheus.CollectorFunc(func(ch chan<- prometheus.Metric) { send(sink{ch: ch}) })
		const want = 2*(4*2+4) + 2*2
		if got := series(t, c, `rdma_(\w+_(hw|standard)_stat|owner_queue_pairs{)`); len(got) != want {
			t.Errorf("want %d series, got %q", want, got)
		}
	})
}
