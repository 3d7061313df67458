//go:build linux && integration && adapter

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rdmanl/rdmanl/health"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/adaptertest"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmatest"
)

// The benchmarks of this file change the host between the two sides of each ratio. So they need
// a guest whose clock counts instructions, and -benchtime 1x.

// A busyHost has devices, pods, processes and QPs, and a Host that reads all its namespaces.
type busyHost struct {
	*inventory.Host
	cards []*adaptertest.Card
}

func newBusyHost(b *testing.B) *busyHost {
	rdmatest.ExclusiveMode(b)
	host := test.Must(inventory.Open(&inventory.Config{AllNamespaces: true, Timeout: time.Minute}))(b)
	b.Cleanup(func() { test.Check(b, host.Close()) })
	return &busyHost{Host: host}
}

// grow adds the usual size: 16 devices, 100 pods, 500 processes and 5,000 QPs. The first
// inPods of the devices go to a pod each.
func (h *busyHost) grow(b *testing.B, inPods int) {
	const devices, pods, processesEach, qpsEach = 16, 100, 5, 10
	cards := []*adaptertest.Card{adaptertest.NewCard(b, rdmatest.MLX5RoCE)}
	for n := range uint32(devices - 1) { // The adapter has too few slots to make each device a card.
		cards = append(cards, cards[0].AddSubFunction(b, n+1))
	}
	var pids []int
	for range pods {
		pids = append(pids, startIdlers(b, processesEach, syscall.CLONE_NEWNET)...)
	}
	for i, card := range cards {
		if i >= inPods {
			guest.IP(b, fmt.Sprintf("address add 10.0.%d.1/24 dev %s", len(h.cards)+i, card.Netdev))
			continue
		}
		sandbox := pids[i*processesEach]
		guest.JoinCgroup(b, sandbox, guest.PodCgroup(fmt.Sprintf("%032x", sandbox), fmt.Sprintf("%064x", sandbox)))
		guest.IP(b, fmt.Sprintf("link set %s netns %d up", card.Netdev, sandbox))
		card.Name = fmt.Sprint("pod", sandbox) // Linux 7.3 would give the old name to the next card too.
		guest.Move(b, card.Index, fmt.Sprintf("/proc/%d/ns/net", sandbox), card.Name)
	}
	for i, pid := range pids {
		card := cards[i%devices]
		card.AddProcess(b, adaptertest.Process{PID: pid, PDs: 1, CQs: 1, MRs: 1, MRBytes: 4096})
		card.AddQPs(b, adaptertest.QPs{First: uint32(0x1000 + i*qpsEach), Count: qpsEach, Stride: 1, Port: 1, PID: pid})
	}
	h.cards = append(h.cards, cards...)
}

// snapshot fails unless every one of h.cards is read.
func (h *busyHost) snapshot(ctx context.Context, parts inventory.Part) (*inventory.Snapshot, error) {
	s, err := h.WithParts(parts).Snapshot(ctx)
	if err == nil && (len(s.Devices) < len(h.cards) || slices.ContainsFunc(s.Devices, func(d inventory.Device) bool { return d.Err != nil })) {
		err = errors.New("a device was not read")
	}
	return s, err
}

// timeOf returns the mean time of several calls, so that short ones pay for collecting their garbage
// as long ones do.
func timeOf(b *testing.B, call func() error) time.Duration {
	runtime.GC()
	start, calls := time.Now(), 0
	for ; time.Since(start) < 100*time.Millisecond; calls++ {
		test.Check(b, call())
	}
	return time.Since(start) / time.Duration(calls)
}

func raiseUevent() error { return os.WriteFile("/sys/class/net/lo/uevent", []byte("change"), 0) }

// onAllNamespaces runs a command line. check may fail, since the pods' ports have no address.
func onAllNamespaces(ctx context.Context, line string) error {
	var stderr strings.Builder
	status := run(ctx, inventory.Config{}, strings.Fields(line+" -netns all -timeout 1m"), io.Discard, &stderr)
	if status != exitOK && (line != "check" || status != exitFailure) {
		return fmt.Errorf("%s: status %d: %s", line, status, &stderr)
	}
	return nil
}

// calls returns what BenchmarkScale times, by name. Its snapshots warm up the Host.
func (h *busyHost) calls(b *testing.B) map[string]func() error {
	ctx, inPod, atHome := b.Context(), h.cards[1], h.cards[15]
	const checked = inventory.PartFunctions | inventory.PartHost | inventory.PartGIDTable | inventory.PartPCIePath | inventory.PartGPUs
	before := test.Must(h.snapshot(ctx, inventory.DefaultParts()|checked))(b)
	after := test.Must(h.snapshot(ctx, inventory.DefaultParts()|checked))(b)
	find := func(query string) func() error { return func() error { return test.ErrOf(h.Find(ctx, query)) } }
	calls := map[string]func() error{
		"Find-name":        find(inPod.Name),
		"Find-name-uevent": func() error { return errors.Join(raiseUevent(), find(inPod.Name)()) },
		"Find-bus":         find(inPod.SubFunction),
		"Find-netdev":      find(inPod.Netdev),
		"Find-address":     find("10.0.15.1"),
		"WaitActive":       func() error { return h.WaitActive(ctx, atHome.Name, 1) },
		"GIDs":             func() error { return test.ErrOf(h.GIDs(ctx, atHome.Name, 1)) },
		"Snapshot":         func() error { return test.ErrOf(h.snapshot(ctx, inventory.DefaultParts())) },
		"Owners":           func() error { return test.ErrOf(h.Owners(ctx)) },
		"RatesBetween":     func() error { inventory.RatesBetween(before, after); return nil },
		"Check":            func() error { health.Check(after, before, &health.Expect{Like: before}); return nil },
	}
	for _, line := range []string{"show", "check", "topo", "owners", "qps", "gids", "top -count 1 -interval 1ms", "rates -count 1 -interval 1ms"} {
		calls[strings.Fields(line)[0]] = func() error { return onAllNamespaces(ctx, line) }
	}
	return calls
}

// BenchmarkScale compares each call and command at ten times the usual size with the same at the
// usual size. Half of the devices are in pods.
func BenchmarkScale(b *testing.B) {
	h := newBusyHost(b)
	h.grow(b, 8)
	usual := make(map[string]time.Duration)
	for name, call := range h.calls(b) {
		usual[name] = timeOf(b, call)
	}
	for range 9 {
		h.grow(b, 8)
	}
	calls := h.calls(b)
	for _, name := range slices.Sorted(maps.Keys(calls)) {
		large := timeOf(b, calls[name])
		b.Run(name, func(b *testing.B) {
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(usual[name].Seconds()*1000, "usual-ms")
			b.ReportMetric(float64(large)/float64(usual[name]), "large/usual")
		})
	}
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	test.Check(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// cpuOfScrapes returns the CPU time of a snapshot every 15 seconds, with a new process before
// each. It goes on for long enough to include the work that is done only now and then.
func (h *busyHost) cpuOfScrapes(b *testing.B) (sum time.Duration) {
	const scrapes = 44
	test.Must(h.snapshot(b.Context(), inventory.DefaultParts()))(b)
	for range scrapes {
		time.Sleep(15 * time.Second)
		startIdlers(b, 1, 0)
		start := cpuTime(b)
		test.Must(h.snapshot(b.Context(), inventory.DefaultParts()))(b)
		sum += cpuTime(b) - start
	}
	return sum / scrapes
}

// cpuOfWatch returns the CPU time of 20 seconds of Watch, in each of which it calls disturb.
func (h *busyHost) cpuOfWatch(b *testing.B, disturb func() error) time.Duration {
	ctx, cancel := context.WithCancel(b.Context())
	done := make(chan error)
	go func() {
		for _, err := range h.Watch(ctx) {
			if err != nil {
				done <- err
			}
		}
	}()
	time.Sleep(time.Second)
	start := cpuTime(b)
	for range 20 {
		test.Check(b, disturb())
		time.Sleep(time.Second)
	}
	took := cpuTime(b) - start
	cancel()
	test.ErrorIs(b, "the end of the Watch", <-done, context.Canceled)
	return took
}

// expeditedGracePeriods counts the calls of synchronize_rcu_expedited while f runs.
func expeditedGracePeriods(b *testing.B, f func()) (calls int) {
	dir := b.TempDir()
	test.Check(b, syscall.Mount("tracefs", dir, "tracefs", 0, ""))
	defer func() { test.Check(b, syscall.Unmount(dir, 0)) }()
	set := func(file, text string) { test.Check(b, os.WriteFile(dir+"/"+file, []byte(text), 0)) }
	set("kprobe_events", "p:expedited synchronize_rcu_expedited")
	defer set("kprobe_events", "")
	set("events/kprobes/enable", "1")
	defer set("events/kprobes/enable", "0")
	f()
	test.Must(fmt.Sscanf(string(test.Must(os.ReadFile(dir+"/kprobe_profile"))(b)), " expedited %d", &calls))(b)
	return calls
}

// BenchmarkPods measures what pods add to the cost of reading all namespaces. 16 of 300 have a device.
func BenchmarkPods(b *testing.B) {
	h := newBusyHost(b)
	h.grow(b, 16)
	for range 200 {
		startIdlers(b, 5, syscall.CLONE_NEWNET)
	}
	odd := adaptertest.NewCard(b, rdmatest.EFA)
	plain := h.cpuOfScrapes(b)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(plain.Seconds()*1000, "snapshot-ms")
	b.ReportMetric(float64(expeditedGracePeriods(b, func() { test.Must(h.Snapshot(b.Context()))(b) })), "grace-periods")
	// A command mounts each sysfs anew, which shows that the count works.
	b.ReportMetric(float64(expeditedGracePeriods(b, func() { test.Check(b, onAllNamespaces(b.Context(), "show")) })), "cold-grace-periods")
	b.ReportMetric(float64(h.cpuOfWatch(b, raiseUevent))/float64(h.cpuOfWatch(b, func() error { return nil })), "watch-uevents/quiet")

	pod := guest.NewPod(b)
	guest.Move(b, odd.Index, pod.NetNS, "")
	b.ReportMetric(float64(h.cpuOfScrapes(b))/float64(plain), "no-container/plain")
	holder := test.Must(os.Open(pod.NetNS))(b)
	defer holder.Close()
	pod.Stop()
	b.ReportMetric(float64(h.cpuOfScrapes(b))/float64(plain), "descriptor/plain")
}
