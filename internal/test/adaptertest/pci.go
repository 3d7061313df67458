package adaptertest

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/rdmatest"
)

// A Slot is the root port that a card is below.
type Slot struct {
	// Generation and Lanes are the most that it can do. Zero means what every card can: 5 and 16.
	Generation, Lanes int
	// Switch puts a PCIe switch between it and the card's functions, as ConnectX-8 has.
	Switch bool
}

// NewCardOn is [NewCard] on one of QEMU's own PCI functions, which keeps its IDs and its link.
func NewCardOn(tb testing.TB, model rdmatest.Model, address string) *Card {
	tb.Helper()
	return addCard(tb, "add_card_on", model, address)
}

// SetSlotLink is [rdmatest.Card.SetPCIeLink] for the link of the root port. Without a switch, they are the same.
func (c *Card) SetSlotLink(tb testing.TB, generation, lanes int) {
	tb.Helper()
	setKnob(tb, "slot_link", c.Index, generation, lanes)
}

// Bridges returns the addresses of the root port and, if there is a switch, of its upstream and
// downstream port.
func (c *Card) Bridges(tb testing.TB) []string {
	tb.Helper()
	dir := test.Must(filepath.EvalSymlinks(functionsDir + c.PCIAddress))(tb)
	return strings.Split(filepath.Dir(dir), "/")[4:] // after /sys/devices/pci0001:3a
}

const functionsDir = "/sys/bus/pci/devices/"

// A Binding says which driver a PCI function has.
type Binding int

// The bindings.
const (
	OwnDriver Binding = iota // such as mlx5_core, as after a crash of the firmware
	NoDriver                 // as after a probe that failed
	VFIO                     // a driver named vfio-pci
)

// NewBareCard puts a card's PCI functions on the bus, with neither RDMA device nor netdev, and
// returns the address of the first. They last until the test ends.
func NewBareCard(tb testing.TB, model rdmatest.Model, binding Binding) (address string) {
	tb.Helper()
	requireModule(tb)
	address = askKnob(tb, "add_bare_card", model, int(binding))
	tb.Cleanup(func() { setKnob(tb, "del_bare_card", address) })
	return address
}

// Crash removes the RDMA device and netdevs of a card, and its VFs and sub-functions. Its
// physical functions stay, with their driver, until the test ends.
func (c *Card) Crash(tb testing.TB) {
	tb.Helper()
	setKnob(tb, "del_card", c.Index, "bare")
	tb.Cleanup(func() { setKnob(tb, "del_bare_card", c.PCIAddress) })
}
