//go:build linux && integration && adapter

package main

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/adaptertest"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/internal/test/holder"
	"github.com/rdmanl/rdmanl/rdmatest"
)

// An alert is one that fires. The counter is empty for most.
type alert struct{ name, severity, device, counter string }

func page(name, device string) alert             { return alert{name, "critical", device, ""} }
func warning(name, device, counter string) alert { return alert{name, "warning", device, counter} }

// expectAlerts notes that these alerts fire, each once, and that no other does.
func (h *history) expectAlerts(alerts ...alert) {
	var samples []querySample
	for _, a := range alerts {
		labels := fmt.Sprintf("alertname=%q,severity=%q", a.name, a.severity)
		if a.device != "" {
			labels += fmt.Sprintf(",device=%q", a.device)
		}
		if a.counter != "" {
			labels += fmt.Sprintf(",counter=%q", a.counter)
		}
		samples = append(samples, querySample{"{" + labels + "}", 1})
	}
	h.expect(`count by (alertname, severity, device, counter) (ALERTS{alertstate="firing"})`, samples...)
}

// startForAlerts starts an exporter that serves RDMA metrics alone.
func startForAlerts(t *testing.T, args ...string) *server {
	return startExporter(t, append(args, "--web.disable-exporter-metrics")...)
}

func rename(t *testing.T, index uint32, name string) {
	test.Check(t, guest.OpenConn(t).Rename(rdmanl.RenameReq{DevIndex: index, DevName: name}))
}

func TestAlertsOnLinks(t *testing.T) {
	newIB := func() *adaptertest.Card { return adaptertest.NewCard(t, adaptertest.MLX5InfiniBand) }
	down, unmanaged, slower, narrower, upgraded, disabled := newIB(), newIB(), newIB(), newIB(), newIB(), newIB()
	down.AddSMI(t, "smi0")
	narrower.SetLink(t, 1, adaptertest.Width4X, adaptertest.HDR)
	upgraded.SetLink(t, 1, adaptertest.Width4X, adaptertest.EDR)
	disabled.SetPortState(t, 1, rdmanl.PortStateDown)
	adaptertest.New(t) // its second port is never active
	pf := adaptertest.NewCard(t, adaptertest.MLX5Switchdev)
	pf.AddVF(t) // it stays idle
	released, busy := pf.AddSubFunction(t, 1), pf.AddSubFunction(t, 2)
	busy.AddProcess(t, adaptertest.Process{PDs: 1})

	var h history
	s := startForAlerts(t, "--no-collector.standard-counters")
	h.record(s.scrape(t), 7)
	h.expectAlerts()

	// A port that is down for under five minutes pages nobody.
	slower.SetPortState(t, 1, rdmanl.PortStateDown)
	h.record(s.scrape(t), 4)
	h.expectAlerts()

	slower.SetLink(t, 1, adaptertest.Width4X, adaptertest.HDR)
	slower.SetPortState(t, 1, rdmanl.PortStateActive)
	narrower.SetLink(t, 1, adaptertest.Width2X, adaptertest.NDR) // at the same rate
	upgraded.SetLink(t, 1, adaptertest.Width2X, adaptertest.NDR)
	unmanaged.SetPortState(t, 1, rdmanl.PortStateInit)
	for _, c := range []*adaptertest.Card{down, released, busy} {
		c.SetPortState(t, 1, rdmanl.PortStateDown)
	}
	h.record(s.scrape(t), 6)
	pages := []alert{
		page("RDMAPortDown", down.Name), page("RDMAPortDown", unmanaged.Name), page("RDMAPortDown", busy.Name),
		page("RDMALinkSlower", slower.Name), page("RDMALinkSlower", narrower.Name),
	}
	h.expectAlerts(pages...)

	s.stop(t)
	h.record(nil, 5)
	h.expectAlerts(pages...)
	s = startForAlerts(t, "--no-collector.standard-counters")
	h.record(s.scrape(t), 20)
	h.expectAlerts(pages...)

	down.SetPortState(t, 1, rdmanl.PortStateActive)
	slower.SetLink(t, 1, adaptertest.Width4X, adaptertest.NDR)
	h.record(s.scrape(t), 12)
	h.expectAlerts(pages[1], pages[2], pages[4])
	h.check(t)
}

func TestAlertsOnMissingDevices(t *testing.T) {
	lost, heir := adaptertest.NewCard(t, adaptertest.MLX5InfiniBand), adaptertest.NewCard(t, adaptertest.EFA)
	lost.AddSMI(t, "smi0")
	pf, hung := adaptertest.NewCard(t, adaptertest.MLX5RoCE), adaptertest.NewCard(t, adaptertest.ERDMA)
	vf, sf := pf.AddVF(t), pf.AddSubFunction(t, 1)
	soft := rdmatest.NewDevices(t, rdmatest.RXE, 2)

	var h history
	s := startForAlerts(t, "--no-collector.standard-counters")
	h.record(s.scrape(t), 2)

	h.record(nil, 7)
	h.expectAlerts()
	// In a nanosecond the devices cannot even be listed.
	h.record(parse(t, s.text(t, "1e-9")), 11)
	h.expectAlerts(warning("RDMAHostUnreadable", "", ""))

	vf.Remove(t)
	sf.Remove(t)
	rename(t, pf.Index, "renamed0")
	rename(t, soft[0].Index, "renamed1")
	release := hung.Inject(t, adaptertest.BlockGetStats, 1)
	got := s.scrape(t)
	release()
	got.wantNone(t, "rdma_device_pci_info", label("device", hung.Name))
	h.record(got, 11)
	h.expectAlerts(warning("RDMADeviceUnreadable", hung.Name, ""))

	// As after a reboot, a slower card takes the name of the one that is missing.
	lost.Remove(t)
	rename(t, heir.Index, lost.Name)
	test.Check(t, guest.OpenConn(t).DelLink(rdmanl.DelLinkReq{DevIndex: soft[1].Index}))
	pages := []alert{page("RDMADeviceVanished", lost.Name), page("RDMADeviceVanished", soft[1].Name)}
	s.stop(t)
	got = startForAlerts(t, "--no-collector.standard-counters").scrape(t)
	h.record(got, 6)
	h.expectAlerts(pages...)
	h.record(nil, 5)
	h.expectAlerts(pages...)
	h.record(got, 12)
	h.expectAlerts(pages...)
	h.check(t)
}

func TestAlertsOnCounters(t *testing.T) {
	newCard := func(model adaptertest.Model) *adaptertest.Card { return adaptertest.NewCard(t, model) }
	faulty, worn, roce := newCard(adaptertest.MLX5InfiniBand), newCard(adaptertest.MLX5InfiniBand), newCard(adaptertest.MLX5RoCE)
	efa, ionic, switchdev := newCard(adaptertest.EFA), newCard(adaptertest.Ionic), newCard(adaptertest.MLX5SwitchdevNoVport)
	newCard(adaptertest.Mana).AddQPs(t, adaptertest.QPs{First: 5000, Count: 1, Stride: 1, Port: 1, User: true})
	worn.SetStandardCounter(t, "port_xmit_discards", 65535)
	worn.SetStandardCounter(t, "port_xmit_wait", 1<<32)
	worn.SetStandardCounter(t, "symbol_error", 900) // old faults
	worn.SetPCIeLink(t, 1, 16)                      // as when it saves power
	roce.SetPCIeLink(t, 5, 8)
	roce.AddSubFunction(t, 1)

	var h history
	s := startForAlerts(t, "--collector.owners")
	for step := range uint64(6) {
		faulty.SetCounter(t, 1, "req_remote_access_errors", step)
		faulty.SetCounter(t, 1, "req_cqe_error", step) // the same faults
		faulty.SetStandardCounter(t, "link_downed", step)
		efa.SetCounter(t, 1, "unresponsive_remote_events", step)
		ionic.SetCounter(t, 1, "resp_rx_outof_buf", step)
		switchdev.SetCounter(t, 0, "rx_icrc_encapsulated", step)
		// Disconnections, congestion, and a single burst of faults.
		for _, name := range []string{"req_cqe_flush_error", "req_cqe_error", "resp_cqe_flush_error", "resp_cqe_error", "np_cnp_sent"} {
			roce.SetCounter(t, 1, name, 100*step)
		}
		roce.SetCounter(t, 1, "packet_seq_err", 5000*min(step, 1))
		h.record(s.scrape(t), 4)
		if step == 2 {
			h.expectAlerts()
		}
	}
	lasting := []alert{warning("RDMACounterStopped", worn.Name, "port_xmit_discards"), warning("RDMAPCIeLinkNarrow", roce.Name, "")}
	h.expectAlerts(slices.Concat(lasting, []alert{
		warning("RDMAPortErrorsRising", faulty.Name, "req_remote_access_errors"),
		warning("RDMAPortErrorsRising", faulty.Name, "link_downed"),
		warning("RDMAPortFlapping", faulty.Name, ""),
		warning("RDMAPortErrorsRising", efa.Name, "unresponsive_remote_events"),
		warning("RDMAPortErrorsRising", ionic.Name, "resp_rx_outof_buf"),
		warning("RDMADeviceErrorsRising", switchdev.Name, "rx_icrc_encapsulated"),
	})...)

	// The totals start again from zero, which is no fault.
	s.stop(t)
	h.record(startForAlerts(t, "--collector.owners").scrape(t), 12)
	h.expectAlerts(lasting...)
	h.check(t)
}

// documentedQuery returns the query below a comment in the manual.
func documentedQuery(t *testing.T, comment string) string {
	manual := test.Must(os.ReadFile("testdata/exporter.md"))(t)
	match := regexp.MustCompile(`(?m)^# ` + comment + `\n(.+)`).FindSubmatch(manual)
	if match == nil {
		t.Fatalf("the manual has no query for %q", comment)
	}
	return string(match[1])
}

func TestNamesWhoHoldsFailedQPs(t *testing.T) {
	const pod = "0b9f6f6e-3c5d-4b1a-9d3e-7a1c2b3d4e5f"
	dev := rdmatest.New(t)
	inJob := func(job string, qps int) *holder.Process {
		p := holder.Start(t, dev, "train", qps, 0)
		guest.JoinCgroup(t, p.PID, "/system.slice/slurmstepd.scope/job_"+job+"/step_0/user/task_0")
		return p
	}
	healthy, failed, contained := inJob("77", 9), inJob("78", 1), holder.Start(t, dev, "serve", 0, 0)
	guest.JoinCgroup(t, contained.PID, guest.PodCgroup(pod, sandboxID))
	failed.AddFailed(t, 2)
	contained.AddFailed(t, 1)

	var h history
	s := startForAlerts(t, "--collector.qp-states")
	got := s.scrape(t)
	got.want(t, 9, "rdma_owner_queue_pairs", "job_id=77")
	got.want(t, 3, "rdma_owner_queue_pairs", "job_id=78")
	got.want(t, 1, "rdma_owner_queue_pairs_by_state", "job_id=78", "state=RESET")
	h.record(got, 6)
	healthy.AddFailed(t, 4) // as when it has just disconnected
	h.record(s.scrapeOwners(t), 1)
	h.expect(documentedQuery(t, "Who has held QPs in the error state for the last five minutes"),
		querySample{`{instance="host",command="train",job_id="78"}`, 2}, querySample{`{instance="host",command="serve",pod_uid="` + pod + `"}`, 1})
	h.check(t)
}

func TestDocumentedSumsCountNothingTwice(t *testing.T) {
	ib, switchdev := adaptertest.NewCard(t, adaptertest.MLX5InfiniBand), adaptertest.NewCard(t, adaptertest.MLX5Switchdev)
	ib.AddSMI(t, "smi0")
	cards := []*adaptertest.Card{ib, switchdev, switchdev.AddSubFunction(t, 1), adaptertest.NewCard(t, adaptertest.MLX5Bond)}

	// Each source has its own power of ten, so a sum shows which one it counts twice.
	var h history
	s := startForAlerts(t)
	for minute := range uint64(7) {
		perMinute := uint64(60)
		for _, c := range cards {
			c.SetStandardCounter(t, "port_xmit_data", minute*perMinute)
			perMinute *= 10
		}
		ib.SetStandardCounter(t, "symbol_error", minute*60)
		switchdev.SetStandardCounter(t, "port_rcv_errors", minute*600)
		switchdev.SetCounter(t, 0, "rx_icrc_encapsulated", minute*6000)
		h.record(s.scrape(t), 1)
	}
	h.expect("round("+documentedQuery(t, "Bits sent per second, by host")+")", querySample{`{instance="host"}`, 1111 * 32})
	h.expect("round("+documentedQuery(t, "Faults per second, by host and class")+") > 0", querySample{`{instance="host",class="link_fault"}`, 111})
	h.check(t)
}
