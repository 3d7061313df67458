//go:build linux && integration && adapter

package rdmafake_test

import (
	"io/fs"
	"os"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/adaptertest"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake"
	"github.com/rdmanl/rdmanl/rdmatest"
)

func TestAdapterConformance(t *testing.T) {
	guest.Require(t)
	for _, c := range scenarios {
		t.Run(c.name, func(t *testing.T) {
			if c.exclusive {
				rdmatest.ExclusiveMode(t)
			}
			kernel := newAdapterRig(t)
			start := throughJSON(t, snapshotOf(t, nil))
			want := c.runOn(t, kernel)
			got := c.runOn(t, &fakeRig{t: t, kernel: rdmafake.New(t, start), facts: kernel.facts})
			test.Equal(t, "what the kernel (want) and the fake (got) showed", got, want, alike)
		})
	}
}

// TestAdapterSnapshots makes a fake from the JSON of every kind of device that a guest has.
func TestAdapterSnapshots(t *testing.T) {
	guest.Require(t)
	for _, model := range []rdmatest.Model{
		adaptertest.MLX5Bond, adaptertest.MLX5SwitchdevNoVport, adaptertest.NVSwitch, rdmatest.EFA,
		adaptertest.Mana, adaptertest.ManyCounters, adaptertest.Ionic, adaptertest.ERDMA,
	} {
		adaptertest.NewCard(t, model)
	}
	switchdev := adaptertest.NewCard(t, adaptertest.MLX5Switchdev)
	ib, roce := adaptertest.NewCard(t, rdmatest.MLX5InfiniBand), adaptertest.NewCard(t, rdmatest.MLX5RoCE)
	ib.AddSMI(t, "smi0")
	ib.SetCounter(t, 1, "port_rcv_data", 1<<40)
	roce.AddVF(t)
	roce.AddSubFunction(t, 7)
	roce.SetEthtoolCounter(t, roce.Netdev, "rx_prio3_pause", 9)
	roce.AddProcess(t, adaptertest.Process{PDs: 2, CQs: 3, MRs: 4, MRBytes: 4096})
	rdmatest.New(t)
	adaptertest.NewSwitch(t)
	bound := adaptertest.New(t)
	test.Check(t, guest.OpenConn(t).SetAutoCounterMode(rdmanl.SetAutoCounterModeReq{DevIndex: bound.Index, PortIndex: 1, Mask: rdmanl.CounterMaskQPType | rdmanl.CounterMaskPID}))
	bound.AddQPs(t, adaptertest.QPs{First: 5000, Count: 3, Stride: 2, Port: 1, PID: os.Getpid()})
	adaptertest.New(t).Inject(t, adaptertest.FailQueryPort, 2)
	adaptertest.New(t).Inject(t, adaptertest.FailGetStats, 1)
	adaptertest.NewCard(t, rdmatest.EFA).Inject(t, adaptertest.FailGetStats, adaptertest.DeviceCounters)

	want := throughJSON(t, snapshotOf(t, &inventory.Config{NetdevCounters: true}))
	k := rdmafake.New(t, want)
	config := k.Config()
	config.Timeout = test.WaitLimit
	test.Equal(t, "snapshot", snapshotOf(t, config), want, alike)

	const tables = inventory.PartPKeys | inventory.PartGIDTable
	withTables := throughJSON(t, partsOf(t, nil, want.Parts|tables))
	test.Equal(t, "snapshot with the ports' tables", imitate(t, withTables), withTables, alike)

	// A table without entries is no error, unlike the fake's missing one.
	test.Equal(t, "GIDs in switchdev mode", len(test.Must(openHost(t, nil).GIDs(t.Context(), switchdev.Name, 1))(t)), 0)

	// Programs that read sysfs themselves see files that inventory does not.
	for _, card := range []*adaptertest.Card{ib, roce} {
		dir := "/class/infiniband/" + card.Name + "/"
		test.Check(t, fs.WalkDir(os.DirFS(config.SysRoot+dir), ".", func(path string, entry fs.DirEntry, err error) error {
			// The kernel rounds lifespan to its own ticks.
			if err == nil && entry.Type().IsRegular() && entry.Name() != "lifespan" {
				test.Equal(t, dir+path, string(test.Must(os.ReadFile(config.SysRoot+dir+path))(t)), string(test.Must(os.ReadFile("/sys"+dir+path))(t)))
			}
			return err
		}))
	}
}

// An adapterRig is the guest's kernel, with the test adapter's cards.
type adapterRig struct {
	facts
	t     *testing.T
	cards map[uint32]*adaptertest.Card
}

func newAdapterRig(t *testing.T) *adapterRig {
	r := &adapterRig{t: t, cards: make(map[uint32]*adaptertest.Card)}
	r.renameEvents = guest.KernelAtLeast(6, 13)
	for _, model := range []rdmatest.Model{rdmatest.MLX5RoCE, rdmatest.MLX5RoCE, rdmatest.EFA} {
		card := adaptertest.NewCard(t, model)
		r.cards[card.Index] = card
	}
	return r
}

func (r *adapterRig) open() *rdmanl.Conn      { return guest.OpenConn(r.t) }
func (*adapterRig) config() *inventory.Config { return &inventory.Config{} }
func (r *adapterRig) hostFD() int             { return r.openFile("/proc/self/ns/net") }

func (r *adapterRig) openFile(path string) int {
	file := test.Must(os.Open(path))(r.t)
	r.t.Cleanup(func() { test.Check(r.t, file.Close()) })
	return int(file.Fd())
}

func (r *adapterRig) addCard() inventory.Device {
	name := adaptertest.NewCard(r.t, rdmatest.MLX5RoCE).Name
	r.card = test.Must(openHost(r.t, nil).Find(r.t.Context(), name))(r.t)[0]
	return r.card
}

func (r *adapterRig) remove(d inventory.Device) { r.cards[d.Index].Remove(r.t) }

func (r *adapterRig) setPortState(d inventory.Device, state rdmanl.PortState) {
	r.cards[d.Index].SetPortState(r.t, 1, state)
}

func (r *adapterRig) setCounter(d inventory.Device, port uint32, name string, value uint64) {
	if _, standard := d.Ports[0].StandardCounters[name]; standard {
		r.cards[d.Index].SetCounter(r.t, 1, name, value)
	} else {
		r.cards[d.Index].SetCounter(r.t, port, name, value)
	}
}

func (r *adapterRig) addProcess(d inventory.Device, o inventory.Owner) (inventory.Owner, func()) {
	pid := guest.StartIdle(r.t, 0).PID
	guest.JoinCgroup(r.t, pid, "/idle")
	r.process = inventory.Owner{PID: pid, Command: "ip", Cgroup: "/idle", UID: new(uint32)}
	card, qps := r.cards[d.Index], adaptertest.QPs{First: 2, Count: uint32(o.QPs), Stride: 1, Port: 1, PID: pid}
	release := card.AddProcess(r.t, adaptertest.Process{PID: pid, PDs: o.PDs, CQs: o.CQs, MRs: o.MRs, MRBytes: o.RegisteredBytes / uint64(max(o.MRs, 1))})
	card.AddQPs(r.t, qps)
	return r.owner(o), func() {
		card.DeleteQPs(r.t, qps)
		release()
	}
}

func (r *adapterRig) fail(d inventory.Device, query rdmafake.Query) func() {
	switch card := r.cards[d.Index]; query {
	case rdmafake.QueryPort:
		return card.Inject(r.t, adaptertest.FailQueryPort, 1)
	case rdmafake.QueryCounters:
		return card.Inject(r.t, adaptertest.FailGetStats, 1)
	default:
		return card.Inject(r.t, adaptertest.FailQueryQP, 2)
	}
}

func (r *adapterRig) hangCounters(d inventory.Device) func() {
	return r.cards[d.Index].Inject(r.t, adaptertest.BlockGetStats, 1)
}

func (r *adapterRig) addPod() pod {
	p := guest.NewPod(r.t)
	guest.JoinCgroup(r.t, p.PID, guest.PodCgroup(somePod, someContainer))
	r.netNS = inventory.NetNS{Inode: p.Inode, Path: p.NetNS, PodUID: somePod, ContainerID: someContainer}
	fd := r.openFile(p.NetNS)
	conn := test.Must(rdmanl.Open(&rdmanl.Config{NetNS: fd}))(r.t)
	r.t.Cleanup(func() { test.Check(r.t, conn.Close()) })
	return pod{fd, conn}
}
