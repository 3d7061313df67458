//go:build linux && integration && adapter

package main

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/health"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/adaptertest"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/internal/test/healthtest"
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

// Each problem of each host must raise an alert of its severity, and nothing else may.
func TestAlertsOnHosts(t *testing.T) {
	var histories []*history
	healthtest.Run(t, func(t *testing.T, scene healthtest.Scene) (found []healthtest.Finding) {
		h := &history{name: t.Name()}
		s := startForAlerts(t, "--device.exclude="+strings.Join(scene.Exclude, "|"))
		got := s.scrape(t)
		if scene.Change != nil {
			h.record(got, 1)
			scene.Change()
			rdmatest.New(t) // A new device makes the exporter read its costly parts at once.
			got = s.scrape(t)
		}
		h.record(got, 16)
		counts := make(map[string]float64)
		for _, m := range got["rdma_problem"].GetMetric() {
			labels := make(map[string]string)
			for _, l := range m.GetLabel() {
				labels[l.GetName()] = l.GetValue()
			}
			f := healthtest.Finding{
				Kind: health.Kind(labels["kind"]), Severity: health.Severity(labels["severity"]), Device: labels["device"], PCIAddress: labels["pci_address"],
			}
			if found = append(found, f); f.Kind != health.DeviceRestarted {
				counts[strings.ReplaceAll(fmt.Sprintf("{kind=%q,severity=%q,device=%q}", f.Kind, f.Severity, f.Device), `,device=""`, "")]++
			}
		}
		var alerts []querySample
		for labels, n := range counts {
			alerts = append(alerts, querySample{labels, n})
		}
		h.expect(`count by (kind, severity, device) (ALERTS{alertstate="firing", alertname!="RDMAHostUnchecked"})`, alerts...)
		if scene.Want == nil {
			h.expectAlerts()
		}
		histories = append(histories, h)
		return found
	})
	checkHistories(t, histories...)
}

// No card here has a like one or any traffic, so a new exporter finds nothing wrong with them.
func TestAlertsOnLinksAcrossARestart(t *testing.T) {
	newCard := func(model rdmatest.Model) *adaptertest.Card { return adaptertest.NewCard(t, model) }
	down, slower, setDown, pf := newCard(rdmatest.EFA), newCard(rdmatest.MLX5InfiniBand), newCard(adaptertest.Ionic), newCard(adaptertest.MLX5Switchdev)
	slower.AddSMI(t, "smi0")
	released := pf.AddSubFunction(t, 1)

	var h history
	s := startForAlerts(t, "--no-collector.standard-counters")
	h.record(s.scrape(t), 2)
	s.stop(t)
	down.SetPortState(t, 1, rdmanl.PortStateDown)
	released.SetPortState(t, 1, rdmanl.PortStateDown)
	slower.SetLink(t, 1, adaptertest.Width4X, adaptertest.HDR)
	guest.IP(t, "link set "+setDown.Netdev+" down", "link set "+pf.Netdevs[1]+" down")

	s = startForAlerts(t, "--no-collector.standard-counters")
	got := s.scrape(t)
	got.want(t, 0, "rdma_problems", "severity=critical")
	h.record(got, 4)
	h.expectAlerts()
	h.record(got, 2)
	alerts := []alert{warning("RDMAProblem", setDown.Name, ""), page("RDMAPortDown", down.Name), page("RDMALinkSlower", slower.Name)}
	h.expectAlerts(alerts...)
	h.record(nil, 5)
	h.expectAlerts(alerts...)

	down.SetPortState(t, 1, rdmanl.PortStateActive)
	slower.SetLink(t, 1, adaptertest.Width4X, adaptertest.NDR)
	h.record(s.scrape(t), 12)
	h.expectAlerts(alerts[0])
	checkHistories(t, &h)
}

func TestAlertsOnMissingDevices(t *testing.T) {
	lost, heir := adaptertest.NewCard(t, rdmatest.MLX5InfiniBand), rdmatest.NewCard(t, rdmatest.EFA)
	lost.AddSMI(t, "smi0")
	pf := adaptertest.NewCard(t, rdmatest.MLX5RoCE)
	vf, sf := pf.AddVF(t), pf.AddSubFunction(t, 1)
	soft := rdmatest.NewDevices(t, rdmatest.RXE, 2)

	var h history
	s := startForAlerts(t, "--no-collector.standard-counters")
	h.record(s.scrape(t), 2)
	// In a nanosecond the devices cannot even be listed.
	h.record(parse(t, s.text(t, "1e-9")), 11)
	h.expectAlerts(warning("RDMAHostUnreadable", "", ""))

	vf.Remove(t)
	sf.Remove(t)
	rename(t, pf.Index, "renamed0")
	rename(t, soft[0].Index, "renamed1")
	h.record(s.scrape(t), 6)
	h.expectAlerts()

	// As after a reboot, a slower card takes the name of the one that is missing.
	lost.Remove(t)
	rename(t, heir.Index, lost.Name)
	test.Check(t, guest.OpenConn(t).DelLink(rdmanl.DelLinkReq{DevIndex: soft[1].Index}))
	pages := []alert{page("RDMADeviceVanished", lost.Name), page("RDMADeviceVanished", soft[1].Name)}
	h.record(s.scrape(t), 6)
	h.expectAlerts(pages...)

	// The same alerts go on, though the new exporter never saw those devices.
	s.stop(t)
	h.record(nil, 2)
	got := startForAlerts(t, "--no-collector.standard-counters").scrape(t)
	for range 2 {
		h.record(got, 6)
		h.expectAlerts(pages...)
	}
	checkHistories(t, &h)
}

func TestAlertsOnADeviceThatComesAndGoes(t *testing.T) {
	rdmatest.NewCard(t, rdmatest.EFA)
	card := rdmatest.NewCard(t, rdmatest.MLX5InfiniBand)
	var h history
	s := startForAlerts(t, "--no-collector.standard-counters")
	h.record(s.scrape(t), 1)
	for round := range 3 {
		h.expectAlerts()
		if card.Remove(t); round > 0 { // The first time, no scrape sees that it is gone.
			h.record(s.scrape(t), 2)
		}
		card = rdmatest.NewCard(t, rdmatest.MLX5InfiniBand)
		h.record(s.scrape(t), 6)
	}
	h.expectAlerts(warning("RDMADeviceFlapping", card.Name, ""))
	checkHistories(t, &h)
}

func TestAlertsOnCounters(t *testing.T) {
	faulty, switchdev := rdmatest.NewCard(t, rdmatest.MLX5InfiniBand), adaptertest.NewCard(t, adaptertest.MLX5SwitchdevNoVport)
	adaptertest.NewCard(t, adaptertest.Mana).AddQPs(t, adaptertest.QPs{First: 5000, Count: 1, Stride: 1, Port: 1, User: true})
	faulty.SetCounter(t, 1, "port_xmit_discards", 65535)

	var h history
	s := startForAlerts(t, "--collector.owners")
	h.record(s.scrape(t), 1)
	faulty.SetCounter(t, 1, "req_remote_access_errors", 1e6)
	faulty.SetCounter(t, 1, "req_cqe_error", 1e6) // the same faults
	faulty.SetCounter(t, 1, "link_downed", 3)
	switchdev.SetCounter(t, 0, "rx_icrc_encapsulated", 1000)
	s.scrape(t) // Another client sees them first.
	h.record(s.scrape(t), 15)
	stopped := warning("RDMACounterStopped", faulty.Name, "port_xmit_discards")
	h.expectAlerts(stopped, warning("RDMAPortFlapping", faulty.Name, ""),
		warning("RDMAPortErrorsRising", faulty.Name, "req_remote_access_errors"),
		warning("RDMADeviceErrorsRising", switchdev.Name, "rx_icrc_encapsulated"))

	// To a new exporter these are old faults.
	s.stop(t)
	h.record(startForAlerts(t, "--collector.owners").scrape(t), 1)
	h.expectAlerts(stopped)
	checkHistories(t, &h)
}

// documentedQuery returns the query below a comment in the manual.
func documentedQuery(t *testing.T, comment string) string {
	manual := test.Must(os.ReadFile("testdata/exporter.md"))(t)
	match := regexp.MustCompile(`(?m)^# ` + regexp.QuoteMeta(comment) + `\n(.+)`).FindSubmatch(manual)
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
	h.expect(documentedQuery(t, "Who has held QPs in the error state for the last five minutes (needs --collector.qp-states)"),
		querySample{`{instance="host",command="train",job_id="78"}`, 2}, querySample{`{instance="host",command="serve",pod_uid="` + pod + `"}`, 1})
	checkHistories(t, &h)
}

func TestDocumentedSumsCountNothingTwice(t *testing.T) {
	ib, switchdev := adaptertest.NewCard(t, rdmatest.MLX5InfiniBand), adaptertest.NewCard(t, adaptertest.MLX5Switchdev)
	ib.AddSMI(t, "smi0")
	cards := []*adaptertest.Card{ib, switchdev, switchdev.AddSubFunction(t, 1), adaptertest.NewCard(t, adaptertest.MLX5Bond)}

	// Each source has its own power of ten, so a sum shows which one it counts twice.
	var h history
	s := startForAlerts(t)
	for minute := range uint64(7) {
		perMinute := uint64(60)
		for _, c := range cards {
			c.SetCounter(t, 1, "port_xmit_data", minute*perMinute)
			perMinute *= 10
		}
		ib.SetCounter(t, 1, "symbol_error", minute*60)
		switchdev.SetCounter(t, 1, "port_rcv_errors", minute*600)
		switchdev.SetCounter(t, 0, "rx_icrc_encapsulated", minute*6000)
		h.record(s.scrape(t), 1)
	}
	h.expect("round("+documentedQuery(t, "Bits sent per second, by host")+")", querySample{`{instance="host"}`, 1111 * 32})
	h.expect("round("+documentedQuery(t, "Faults per second, by host and class")+") > 0", querySample{`{instance="host",class="link_fault"}`, 111})
	checkHistories(t, &h)
}
