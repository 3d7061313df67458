//go:build unix

package exporter

import (
	"fmt"
	"math"
	"net/netip"
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/hook"
	"github.com/rdmanl/rdmanl/internal/nldev"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake"
)

func process(command string, qps, mrs int, bytes uint64) inventory.Owner {
	return inventory.Owner{Kind: inventory.OwnerProcess, Command: command, QPs: qps, MRs: mrs, RegisteredBytes: bytes}
}

func collectorOfOwners(t *testing.T, limit int, owners ...inventory.Owner) *Collector {
	t.Helper()
	return collectorOf(t, Config{Owners: true, OwnerLimit: limit}, hostOfOwners(t, owners...))
}

// hostOfOwners returns a host with the device "d". Each process gets a PID of its own.
func hostOfOwners(t *testing.T, owners ...inventory.Owner) *rdmafake.Kernel {
	t.Helper()
	k := hostWith(t, inventory.Device{Name: "d"})
	for i, owner := range owners {
		if owner.Kind == inventory.OwnerProcess {
			owner.PID = 100 + i
		}
		k.Device("d").AddOwner(owner)
	}
	return k
}

func TestOwnersAreGrouped(t *testing.T) {
	idle := process("idle", 0, 0, 0)
	idle.PDs = 1
	contained := process("train", 4, 0, 0)
	contained.ContainerID, contained.PodUID = "c1", podA
	c := collectorOfOwners(t, 0, process("train", 1, 1, math.MaxUint64), process("train", 2, 1, math.MaxUint64), contained,
		process("other", 5, 0, 0), idle, inventory.Owner{Kind: inventory.OwnerKernel, Module: "ib_core", QPs: 1})
	expect(t, c, `rdma_owner_(queue_pairs|.* [^0])`,
		`rdma_owner_memory_regions{command="train",device="d",kind="process"} 2`,
		`rdma_owner_queue_pairs{device="d",kind="other"} 0`,
		`rdma_owner_queue_pairs{command="ib_core",device="d",kind="kernel"} 1`,
		`rdma_owner_queue_pairs{command="other",device="d",kind="process"} 5`,
		`rdma_owner_queue_pairs{command="train",device="d",kind="process"} 3`,
		`rdma_owner_queue_pairs{command="train",container_id="c1",device="d",kind="process",pod_uid="`+podA+`"} 4`,
		`rdma_owner_registered_bytes{command="train",device="d",kind="process"} 3.6893488147419103e+19`)
}

func TestOwnerLimitKeepsTheLargestOfEachMeasure(t *testing.T) {
	owners := []inventory.Owner{process("memory", 0, 1, 1<<40), process("regions", 0, 900, 900), process("leak", 5000, 0, 0)}
	for i := range 100 {
		owners = append(owners, process(fmt.Sprintf("job%02d", 99-i), 10, 2, 30))
	}
	expect(t, collectorOfOwners(t, 4, owners...), `rdma_owner_(queue_pairs|[mr].*"other")`,
		`rdma_owner_memory_regions{device="d",kind="other"} 198`,
		`rdma_owner_queue_pairs{device="d",kind="other"} 990`,
		`rdma_owner_queue_pairs{command="job00",device="d",kind="process"} 10`,
		`rdma_owner_queue_pairs{command="leak",device="d",kind="process"} 5000`,
		`rdma_owner_queue_pairs{command="memory",device="d",kind="process"} 0`,
		`rdma_owner_queue_pairs{command="regions",device="d",kind="process"} 0`,
		`rdma_owner_registered_bytes{device="d",kind="other"} 2970`)
	if got, want := len(series(t, collectorOfOwners(t, 0, owners...), "rdma_owner_")), 5*(DefaultOwnerLimit+1); got != want {
		t.Errorf("%d series by default, want %d", got, want)
	}
}

func TestHoldersOfContextsAndCMIDsGetRows(t *testing.T) {
	opener := process("opener", 0, 0, 0)
	opener.Contexts = 7
	owners := []inventory.Owner{opener, {Module: "nvmet_rdma", Listening: []netip.AddrPort{netip.MustParseAddrPort("0.0.0.0:4420")}}}
	for i := range 100 {
		job := process(fmt.Sprintf("job%02d", i), 10, 2, 30)
		job.Contexts = 1
		owners = append(owners, job)
	}
	expect(t, collectorOfOwners(t, 3, owners...), `rdma_owner_(contexts|cm_ids).* [^0]`,
		`rdma_owner_cm_ids{command="nvmet_rdma",device="d",kind="kernel"} 1`,
		`rdma_owner_contexts{device="d",kind="other"} 99`,
		`rdma_owner_contexts{command="job00",device="d",kind="process"} 1`,
		`rdma_owner_contexts{command="opener",device="d",kind="process"} 7`)
}

func TestLowestLockedMemoryLimit(t *testing.T) {
	limited := func(command string, bytes uint64) inventory.Owner {
		o := process(command, 1, 0, 0)
		o.LockedMemoryLimit = &bytes
		return o
	}
	unlimited := func(command string) inventory.Owner {
		o := process(command, 1, 0, 0)
		o.LockedMemoryUnlimited = true
		return o
	}
	expect(t, collectorOfOwners(t, 0, unlimited("mixed"), limited("mixed", 65536), limited("mixed", 1<<20), process("mixed", 1, 0, 0),
		unlimited("free"), limited("none", 0), process("unknown", 1, 0, 0)), "rdma_owner_locked",
		`rdma_owner_locked_memory_limit_bytes{command="free",device="d",kind="process"} +Inf`,
		`rdma_owner_locked_memory_limit_bytes{command="mixed",device="d",kind="process"} 65536`,
		`rdma_owner_locked_memory_limit_bytes{command="none",device="d",kind="process"} 0`)
}

func TestShortListOfCMIDs(t *testing.T) {
	server := process("server", 1, 2, 30)
	server.CMIDs = 1
	k := hostOfOwners(t, server)
	hook.Intercept(k, func(r hook.Request) error {
		if r.Command == nldev.CmdResCMIDGet {
			return rdmanl.ErrIncomplete
		}
		return nil
	})
	expect(t, collectorOf(t, Config{Owners: true}, k), `rdma_(owner_cm_ids|owner_memory.*server|device_scrape_error)`,
		`rdma_device_scrape_error{collector="owners",device="d",reason="incomplete"} 1`,
		`rdma_owner_memory_regions{command="server",device="d",kind="process"} 2`)
}

func TestEachJobHasItsOwnSeries(t *testing.T) {
	inJob := func(job string, qps int) inventory.Owner {
		o := process("train", qps, 0, 0)
		o.JobID = job
		return o
	}
	expect(t, collectorOfOwners(t, 0, inJob("77", 1), inJob("78", 2), inJob("77", 4)), `rdma_owner_queue_pairs.*"train"`,
		`rdma_owner_queue_pairs{command="train",device="d",job_id="77",kind="process"} 5`,
		`rdma_owner_queue_pairs{command="train",device="d",job_id="78",kind="process"} 2`)
}

func TestQPsByState(t *testing.T) {
	withStates := func(command string, ready, failed int) inventory.Owner {
		o := process(command, ready+failed, ready, uint64(ready))
		o.QPStates = map[rdmanl.QPState]int{rdmanl.QPStateRTS: ready}
		if failed > 0 {
			o.QPStates[rdmanl.QPStateErr] = failed
		}
		return o
	}
	k := hostOfOwners(t, withStates("large", 900, 0), withStates("medium", 90, 0), withStates("small", 1, 1), withStates("small", 2, 1))
	// Even a limit of one keeps the small owner.
	c := collectorOf(t, Config{QPStates: true, OwnerLimit: 1}, k)
	for range 2 { // Nothing carries over from one scrape to the next.
		expect(t, c, "rdma_owner_queue_pairs",
			`rdma_owner_queue_pairs{device="d",kind="other"} 990`,
			`rdma_owner_queue_pairs{command="small",device="d",kind="process"} 5`,
			`rdma_owner_queue_pairs_by_state{device="d",kind="other",state="ERR"} 0`,
			`rdma_owner_queue_pairs_by_state{device="d",kind="other",state="RTS"} 990`,
			`rdma_owner_queue_pairs_by_state{command="small",device="d",kind="process",state="ERR"} 2`,
			`rdma_owner_queue_pairs_by_state{command="small",device="d",kind="process",state="RTS"} 3`)
	}
	expect(t, collectorOf(t, Config{Owners: true, OwnerLimit: 1}, k), "rdma_owner_queue_pairs",
		`rdma_owner_queue_pairs{device="d",kind="other"} 95`,
		`rdma_owner_queue_pairs{command="large",device="d",kind="process"} 900`)
}

func TestShortListOfQPs(t *testing.T) {
	k := hostOfOwners(t, process("queues", 9, 0, 0), process("memory", 1, 2, 30))
	k.Device("d").Fail(syscall.EIO, rdmafake.QueryQP)
	expect(t, collectorOf(t, Config{QPStates: true, OwnerLimit: 1}, k), "rdma_(owner_[mqr]|device_scrape_error)",
		`rdma_device_scrape_error{collector="owners",device="d",reason="incomplete"} 1`,
		`rdma_owner_memory_regions{device="d",kind="other"} 0`,
		`rdma_owner_memory_regions{command="memory",device="d",kind="process"} 2`,
		`rdma_owner_registered_bytes{device="d",kind="other"} 0`,
		`rdma_owner_registered_bytes{command="memory",device="d",kind="process"} 30`)
}
