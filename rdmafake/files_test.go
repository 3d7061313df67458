package rdmafake_test

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake"
)

// A change rewrites only the files that it may have touched. So after each of a series of random
// changes, the files must equal those of a twin that is written whole only then.
func TestFilesFollowChanges(t *testing.T) {
	const steps = 24
	for seed := range test.Scale[uint64](8, 500) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			open := newChanger(t, seed)
			open.kernel.Config()
			for step := 1; step <= steps; step++ {
				if open.change(); step%(steps/2) != int(seed)%(steps/2) {
					continue
				}
				twin := newChanger(t, seed)
				for range step {
					twin.change()
				}
				test.Equal(t, fmt.Sprint("files after change ", step), filesOf(t, open.kernel), filesOf(t, twin.kernel))
			}
		})
	}
}

// A changer makes random changes to a host. The fake refuses some, and must then change nothing.
type changer struct {
	generator
	recorder *fatalRecorder
	kernel   *rdmafake.Kernel
	devices  []*rdmafake.Device
	pods     []*rdmafake.NetNS
	spares   []inventory.Device
	releases []func()
}

func newChanger(t *testing.T, seed uint64) *changer {
	c := &changer{generator: generator{Rand: rand.New(rand.NewPCG(seed, 1))}, recorder: &fatalRecorder{T: t}, releases: []func(){func() {}}}
	s := oneOf(&c.generator, c.snapshot(), c.snapshot(), rdmafake.SRIOV(4), rdmafake.GPUNode(4))
	half := len(s.Devices) / 2
	s.Devices, c.spares = s.Devices[:half], slices.Concat(s.Devices[half:], []inventory.Device{c.device(nil)})
	c.kernel = rdmafake.New(c.recorder, s)
	c.pods = []*rdmafake.NetNS{c.kernel.NetNS(&inventory.NetNS{})}
	c.devices = []*rdmafake.Device{c.kernel.AddDevice(inventory.Device{Name: "plain"})}
	for _, d := range s.Devices {
		c.pods = append(c.pods, c.kernel.NetNS(d.NetNS))
		c.devices = append(c.devices, c.pods[len(c.pods)-1].Device(d.Name))
	}
	return c
}

func (c *changer) change() {
	g, k := &c.generator, c.kernel
	d, pod, spare, pid := oneOf(g, c.devices...), oneOf(g, c.pods...), oneOf(g, c.spares...), 1+g.IntN(3)
	add := func() { c.devices = append(c.devices, k.AddDevice(spare)) }
	own := func() {
		c.releases = append(c.releases, d.AddOwner(inventory.Owner{PID: pid, Command: "job", QPs: 1}))
	}
	c.recorder.failureOf(oneOf(g, add, add, add, own, own, d.Remove, d.Recover, pod.Delete, oneOf(g, c.releases...),
		func() { d.SetPortState(1, oneOf(g, rdmanl.PortStateDown, rdmanl.PortStateActive)) },
		func() { d.AdvanceCounter(1, "symbol_error", 1) },
		func() { d.SetGIDs(1, inventory.GID{Index: g.IntN(8), Addr: netip.MustParseAddr("fe80::1")}) },
		func() { k.SetProcessState(pid, inventory.ProcessStopped) },
		func() { c.pods = append(c.pods, k.NetNS(&inventory.NetNS{})) },
		func() {
			spare.NetNS = &inventory.NetNS{Inode: 4026540000}
			c.pods = append(c.pods, k.NetNS(spare.NetNS))
			add()
		},
		func() {
			_ = k.Conn().Rename(rdmanl.RenameReq{DevIndex: d.Index(), DevName: fmt.Sprint("new", g.next())})
		},
	))
}

// filesOf returns what each file holds or each link leads to, and "" for a directory.
func filesOf(t *testing.T, k *rdmafake.Kernel) map[string]string {
	root, files := filepath.Dir(k.Config().SysRoot), make(map[string]string)
	test.Check(t, filepath.WalkDir(root, func(path string, e fs.DirEntry, err error) error {
		var text string
		switch {
		case err != nil:
			return err
		case e.Type() == fs.ModeSymlink:
			text = strings.TrimPrefix(test.Must(os.Readlink(path))(t), root)
		case !e.IsDir():
			text = string(test.Must(os.ReadFile(path))(t))
		}
		files[strings.TrimPrefix(path, root)] = text
		return nil
	}))
	return files
}
