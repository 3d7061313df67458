package rdmatest

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"syscall"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/adapter"
)

// A Model is a kind of real card that [NewCard] imitates. The zero value is not one.
type Model string

const (
	// MLX5InfiniBand is a ConnectX-7 on InfiniBand, with an IPoIB netdev. Its nodes
	// are uverbs, umad and issm.
	MLX5InfiniBand Model = "mlx5_ib"
	// MLX5RoCE is a ConnectX-7 on Ethernet. Its netdev's addresses fill its GID table.
	// Its nodes are uverbs and umad.
	MLX5RoCE Model = "mlx5_roce"
	// EFA is Amazon's Elastic Fabric Adapter. It has a uverbs node, and neither a
	// netdev nor VFs.
	EFA Model = "efa"
)

// A Card is an imitation of a real card, or of one of its VFs: a PCI function with a
// driver, an RDMA device with one port, and usually a netdev. Every program on the
// kernel finds it in sysfs, in /dev/infiniband and through netlink.
//
// It carries no traffic, and its uverbs node refuses to make a context. It was written
// from the drivers' source, and has not been compared with hardware.
//
// The fields keep the values that it was made with. A test may rename or move the
// device or its netdev, because the methods find both by index.
type Card struct {
	Name        string // such as mlx5_0
	Index       uint32 // for the DevIndex of rdmanl's requests
	PCIAddress  string // such as 0001:3b:00.0
	Netdev      string // "" if the model has none
	NetdevIndex uint32 // 0 if the model has none
}

// NewCard returns a card whose port is active and whose counters are 0. There is room
// for 32. The card is removed when the test ends, and the test fails if the kernel logs the
// first warning of its boot meanwhile.
//
// Cards come from a kernel module that rdmavm builds and loads:
//
//	go test -exec 'rdmavm -cards' ./...
//
// Without -cards the test fails under rdmavm, and is skipped elsewhere.
func NewCard(tb TB, model Model) *Card {
	tb.Helper()
	if !slices.Contains([]Model{MLX5InfiniBand, MLX5RoCE, EFA}, model) {
		tb.Fatalf("rdmatest: cannot make a card of model %q: want MLX5InfiniBand, MLX5RoCE or EFA", model)
	}
	if !adapter.Loaded() {
		skipOrCheck(tb, &unavailableError{reason: "this kernel has no imitated cards", flag: "-cards"})
	}
	for _, module := range []string{"ib_uverbs", "ib_umad"} {
		if !isLoaded(module) {
			skipOrCheck(tb, &unavailableError{reason: "a card would lack its nodes in /dev/infiniband", module: module})
		}
	}
	adapter.FailOnWarning(tb)
	made, err := adapter.AddCard("add_card", model)
	check(tb, explain("add a card", err, reasons{syscall.ENOSPC: "all 32 slots are taken"}))
	return adoptCard(tb, made)
}

// AddVF gives an mlx5 card one more VF, of at most six, with the card's link layer.
// The card's sriov_numvfs counts it, and the links virtfnN and physfn join the two.
//
// As on a real host, the VF's netdev starts down, and so does the port of a RoCE VF.
// [Card.SetPortState] brings both up.
func (c *Card) AddVF(tb TB) *Card {
	tb.Helper()
	c.checkMade(tb)
	made, err := adapter.AddCard("add_child", c.Index, "mlx5_vf")
	check(tb, explain("add a VF to "+c.Name, err, reasons{
		syscall.ENOSPC:     "it has all six",
		syscall.EOPNOTSUPP: "only the physical function of an mlx5 card has VFs",
	}))
	return adoptCard(tb, made)
}

func adoptCard(tb TB, made adapter.Card) *Card {
	c := &Card{Name: made.Name, Index: made.Index, PCIAddress: made.PCIAddress, Netdev: made.Netdev, NetdevIndex: made.NetdevIndex}
	tb.Cleanup(func() { c.Remove(tb) })
	return c
}

// Remove takes the card off the bus, with its netdev and VFs, in whichever namespaces
// they are. It does nothing to a card that is gone.
func (c *Card) Remove(tb TB) {
	tb.Helper()
	c.checkMade(tb)
	if err := adapter.Set("del_card", c.Index); !errors.Is(err, syscall.ENODEV) {
		check(tb, explain("remove "+c.Name, err, nil))
	}
}

// SetPortState makes port 1 down, initializing, armed or active. Its netdev has carrier
// only while the port is active, and any state but down also sets the netdev up.
func (c *Card) SetPortState(tb TB, port uint32, state rdmanl.PortState) {
	tb.Helper()
	c.checkMade(tb)
	if state < rdmanl.PortStateDown || state > rdmanl.PortStateActive {
		tb.Fatalf("rdmatest: cannot give %s the port state %v: want DOWN, INIT, ARMED or ACTIVE", c.Name, state)
	}
	err := adapter.Set("port_state", c.Index, port, uint8(state))
	check(tb, explain(fmt.Sprintf("set the state of %s/%d", c.Name, port), err, reasons{syscall.EINVAL: "no such port"}))
}

// SetCounter sets a counter of port 1, by the name of its file in the folder counters
// or hw_counters. Port 0 means the hw_counters of the whole device, which EFA has.
//
// A value that is too large acts as on the real card: a standard counter stops at its
// largest value, and a hardware counter of 32 bits wraps.
func (c *Card) SetCounter(tb TB, port uint32, name string, value uint64) {
	tb.Helper()
	c.checkMade(tb)
	err := error(syscall.ENOENT)
	if counterName.MatchString(name) {
		err = adapter.Set("counter", c.Index, port, name, value)
	}
	check(tb, explain(fmt.Sprintf("set the counter %q of %s/%d", name, c.Name, port), err, reasons{
		syscall.EINVAL: "no such port",
		syscall.ENOENT: "no such counter",
	}))
}

// counterName keeps out names that the module would read as several values.
var counterName = regexp.MustCompile(`^\w{1,63}$`)

// SetPCIeLink sets the speed and width at which the card's PCI Express link runs, at both
// ends. It starts at the most that it can do: generation 5 (32 GT/s) with 16 lanes. A
// VF has no link of its own, so on a VF this sets its card's.
func (c *Card) SetPCIeLink(tb TB, generation, lanes int) {
	tb.Helper()
	c.checkMade(tb)
	if generation < 1 || generation > 5 || !slices.Contains([]int{1, 2, 4, 8, 16}, lanes) {
		tb.Fatalf("rdmatest: cannot give %s a link of generation %d with %d lanes: want 1 to 5, and 1, 2, 4, 8 or 16", c.Name, generation, lanes)
	}
	check(tb, explain("set the PCIe link of "+c.Name, adapter.Set("pcie_link", c.Index, generation, lanes), nil))
}

// checkMade ends the test for a zero Card, whose Index could be that of another.
func (c *Card) checkMade(tb TB) {
	tb.Helper()
	if c == nil || c.PCIAddress == "" {
		tb.Fatalf("rdmatest: the Card is not from NewCard or AddVF")
	}
}

// reasons says what the module means by each errno of one knob.
type reasons map[syscall.Errno]string

// explain turns the error of a knob, which can be nil, into words.
func explain(action string, err error, known reasons) error {
	var errno syscall.Errno
	errors.As(err, &errno)
	switch {
	case err == nil:
		return nil
	case errno == syscall.ENODEV:
		return fmt.Errorf("%s: the card has been removed", action)
	case known[errno] != "":
		return fmt.Errorf("%s: %s", action, known[errno])
	}
	return fmt.Errorf("%s: %w", action, err)
}
