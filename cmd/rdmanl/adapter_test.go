//go:build linux && integration && adapter

package main

// These tests run the command on the test driver's imitations of real cards.

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/adaptertest"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmatest"
)

// ratesOf returns the sample of a change to a card, as if it took one second.
func ratesOf(t *testing.T, card *rdmatest.Card, change func()) sample {
	host := test.Must(inventory.Open(&inventory.Config{Filter: func(name string) bool { return name == card.Name }}))(t)
	defer host.Close()
	before := test.Must(host.Snapshot(t.Context()))(t)
	change()
	after := test.Must(host.Snapshot(t.Context()))(t)
	after.Time, after.CounterTimes = before.Time.Add(time.Second), before.CounterTimes
	return measure(before, after)
}

func TestAdapterRates(t *testing.T) {
	card := rdmatest.NewCard(t, rdmatest.MLX5InfiniBand)
	card.SetCounter(t, 1, "out_of_buffer", 1<<32-100)
	card.SetCounter(t, 1, "link_downed", 255)
	s := ratesOf(t, card, func() {
		for name, value := range map[string]uint64{
			"out_of_buffer": 50, "roce_adp_retrans": 4, "req_cqe_error": 12, "req_cqe_flush_error": 9, "req_remote_access_errors": 2,
		} {
			card.SetCounter(t, 1, name, value)
		}
	})
	test.Equal(t, "faults", s.Ports[0].Rising,
		map[string]float64{"out_of_buffer": 150, "roce_adp_retrans": 4, "req_cqe_error": 1, "req_remote_access_errors": 2})
	matches(t, ratesTable(s, nil)[1], ` 157  out_of_buffer; stopped: link_downed$`)
	test.Contains(t, succeed(t, "rates", "-json", "-count", "1", "-interval", "1ms", card.Name), `"stopped_counters":["link_downed"]`)
	matches(t, succeed(t, "show", card.Name), `STOPPED COUNTERS\n.*  link_downed\n$`)
}

func TestAdapterSwitchdev(t *testing.T) {
	card := adaptertest.NewCard(t, adaptertest.MLX5Switchdev)
	s := ratesOf(t, card.Card, func() {
		card.SetCounter(t, 1, "port_xmit_data", 25)
		card.SetCounter(t, 0, "out_of_buffer", 5)
	})
	test.Equal(t, "ports in the JSON of rates", len(s.Ports), 255)
	test.Equal(t, "device-wide faults", s.Devices[0].Rising, map[string]float64{"out_of_buffer": 5})
	matches(t, strings.Join(ratesTable(s, nil), "\n"),
		`^DEVICE.*\n(\w+ +[23]  ACTIVE +- .*\n){2}\w+ +255  ACTIVE +800 b/s .*\n\w+ +-  252 unused[ -]+\n\w+ +-  device-wide[ -]+5  out_of_buffer$`)

	matches(t, succeed(t, "show", card.Name), `^DEVICE.*\n(\w+ +[23]  ACTIVE .* - +-\n){2}\w+ +255  ACTIVE .* 100 B +0 B\n\w+ +-  252 unused .*\n$`)
	test.Equal(t, "ports in the JSON of show", len(decode[inventory.Snapshot](t, "show", card.Name).Devices[0].Ports), 255)
	details := succeed(t, "show", "-details", card.Name)
	matches(t, details, `Unused ports +252\n(?s:.*)\n  Device-wide counters \(\d+ at zero\)\n    out_of_buffer  5\n  Port 2\n`)
	test.Equal(t, "ports in the details", strings.Count(details, "  Port "), 3)

	p := startPiped(t, "watch")
	matches(t, p.until(card.Name), `present(, port \d+ ACTIVE on \w+){3}, 252 unused$`)
	p.stop(os.Interrupt)

	card.TakeQueries(t)
	test.Equal(t, "GID tables read", len(decode[gidsReport](t, "gids", card.Name).Devices[0].Ports), 3)
	test.Equal(t, "queries for gids", card.TakeQueries(t), adaptertest.Queries{Port: 255})
}

func TestAdapterDetails(t *testing.T) {
	card := adaptertest.NewCard(t, rdmatest.MLX5InfiniBand)
	card.SetLink(t, 1, adaptertest.Width2X, adaptertest.HDR)
	card.SetPCIeLink(t, 1, 8)
	card.SetCounter(t, 1, "link_downed", 255)
	details := succeed(t, "show", "-details", card.Name)
	for _, line := range []string{
		"Adapter type +MT4129", "Board ID +MT_0000000838", "Node description +node1 HCA-1", "PCIe link +2.5 GT/s x8",
		"Greatest PCIe link +32 GT/s x16", "Rate +100 Gb/s", "Width +2X", "Speed +HDR", "Stopped counters +link_downed",
		`P_Keys +0xffff \(index 0\)`, "GID table +8 slots", "Netdev admin state +up", "PCIe path from pci.*", card.PCIAddress + " +15b3:.* 2.5 GT/s x8 +32 GT/s x16.*",
	} {
		matches(t, details, `\n +`+line+`\n`)
	}
}

func TestAdapterNetdevCounters(t *testing.T) {
	card := adaptertest.NewCard(t, rdmatest.MLX5RoCE)
	card.SetEthtoolCounter(t, card.Netdev, "rx_prio3_pause", 7)
	matches(t, succeed(t, "show", "-netdev-counters", card.Name), `Netdev counters \(\d+ at zero\)\n +rx_prio3_pause  7\n$`)
	read := func(flag string) map[string]uint64 {
		return decode[inventory.Snapshot](t, "show", flag, card.Name).Devices[0].Ports[0].NetdevCounters
	}
	test.Equal(t, "pause frames", read("-netdev-counters")["rx_prio3_pause"], 7)
	test.Equal(t, "without the flag", read("-details"), nil)
}

func TestAdapterShowFinds(t *testing.T) {
	card := adaptertest.NewCard(t, rdmatest.MLX5RoCE)
	a, b := card.AddSubFunction(t, 88), card.AddSubFunction(t, 89)
	shows(t, card.PCIAddress, card.Name, a.Name, b.Name)
	shows(t, a.SubFunction, a.Name)
	matches(t, succeed(t, "show", b.SubFunction), `^DEVICE.* SUB-FUNCTION .*\n`+b.Name+` .* `+b.SubFunction+` .*\n$`)

	bond := adaptertest.NewCard(t, adaptertest.MLX5Bond)
	shows(t, bond.Bond, bond.Name)
	shows(t, bond.Netdevs[1], bond.Name)

	ib := adaptertest.NewCard(t, rdmatest.MLX5InfiniBand)
	ib.AddSMI(t, "smi0")
	shows(t, ib.AddPartition(t, 0x8001), ib.Name)
}

func TestAdapterOwners(t *testing.T) {
	efa, mana := adaptertest.NewCard(t, rdmatest.EFA), adaptertest.NewCard(t, adaptertest.Mana)
	for card, qpType := range map[*adaptertest.Card]rdmanl.QPType{efa: rdmanl.QPTypeDriver, mana: rdmanl.QPTypeRC} {
		card.AddProcess(t, adaptertest.Process{PDs: 1, CQs: 2, MRs: 3, MRBytes: 10})
		card.AddQPs(t, adaptertest.QPs{First: 100, Count: 5, Stride: 1, Type: qpType, Port: 1, PID: os.Getpid()})
	}
	const others = ` +3 +30 B +2 +1 +1 `
	matches(t, succeed(t, "owners", efa.Name), ` 5`+others)

	status, stdout, stderr := invoke(t, "owners", mana.Name)
	test.Equal(t, "status", status, exitFailure)
	matches(t, stdout, ` \?`+others)
	test.Contains(t, stderr, mana.Name+": some QPs may be missing")
}

func TestAdapterGIDsOutlastAFailingPort(t *testing.T) {
	failing, sound := adaptertest.New(t), adaptertest.New(t)
	failing.Inject(t, adaptertest.FailQueryPort, 1)
	status, stdout, stderr := invoke(t, "gids", failing.Name, sound.Name)
	test.Equal(t, "status", status, exitFailure)
	const entry = ` +0  [0-9a-f:]{39}  - +ib +- +\w+\n`
	matches(t, stdout, `^DEVICE.*\n`+failing.Name+` +1`+entry+failing.Name+` +2`+entry+sound.Name+` +1`+entry+sound.Name+` +2`+entry+`$`)
	test.Contains(t, stderr, failing.Name, adaptertest.Errno.Error())

	_, stdout, _ = invoke(t, "gids", "-json", "-sys", t.TempDir(), sound.Name)
	matches(t, stdout, `(?s)"number": 1,\s+"error": .*"number": 2,\s+"error": `)
}
