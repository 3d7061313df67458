// Package adapter controls the kernel module that rdmavm -cards loads. The module's
// README, in cmd/rdmavm/adapter, describes its knobs.
package adapter

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	// Module is the module's name.
	Module = "rdmanl_adapter"

	knobs = "/sys/module/" + Module + "/parameters/"
	// busyLimit is long because emulated machines are slow.
	busyLimit = 2 * time.Minute
)

// Loaded reports whether the kernel has the module.
func Loaded() bool {
	_, err := os.Stat(knobs)
	return err == nil
}

// Set writes values to a knob. It tries again while the knob gives EBUSY, as for a card
// that is on its way back from a pod.
func Set(knob string, values ...any) error {
	for deadline := time.Now().Add(busyLimit); ; time.Sleep(10 * time.Millisecond) {
		err := os.WriteFile(knobs+knob, fmt.Appendln(nil, values...), 0)
		if !errors.Is(err, syscall.EBUSY) || time.Now().After(deadline) {
			return err
		}
	}
}

// Get returns what a knob reads.
func Get(knob string) (string, error) {
	text, err := os.ReadFile(knobs + knob)
	return strings.TrimSpace(string(text)), err
}

// answerMu guards the module's one answer, from a write until it is read.
var answerMu sync.Mutex

// Ask is like [Set], and returns the module's answer.
func Ask(knob string, values ...any) (string, error) {
	answerMu.Lock()
	defer answerMu.Unlock()
	if err := Set(knob, values...); err != nil {
		return "", err
	}
	return Get("answer")
}

// A Card is what the module says of a card that it has made.
type Card struct {
	Index      uint32
	Name       string
	NodeGUID   uint64
	PCIAddress string
	// Parent is the name of the device's parent in sysfs: PCIAddress, or a sub-function.
	Parent string
	// Netdev and NetdevIndex are those of the first of Netdevs, and zero without any.
	Netdev      string
	NetdevIndex uint32
	Netdevs     []string
}

// AddCard writes to one of the knobs that make a card.
func AddCard(knob string, values ...any) (c Card, err error) {
	answer, err := Ask(knob, values...)
	if err != nil {
		return c, err
	}
	n, err := fmt.Sscan(answer, &c.Index, &c.Name, &c.NodeGUID, &c.PCIAddress, &c.Parent, &c.NetdevIndex)
	if err != nil {
		return c, fmt.Errorf("the answer %q is from another version of rdmavm: %w", answer, err)
	}
	if c.Netdevs = strings.Fields(answer)[n:]; len(c.Netdevs) > 0 {
		c.Netdev = c.Netdevs[0]
	}
	return c, nil
}

// A Test is the part of testing.TB that [FailOnWarning] uses.
type Test interface {
	Cleanup(func())
	Errorf(format string, args ...any)
}

// FailOnWarning fails the test if the kernel hits its first WARN before the test ends,
// as it does when a device goes and leaves objects behind.
func FailOnWarning(t Test) {
	if hasWarned() {
		return
	}
	t.Cleanup(func() {
		if hasWarned() {
			t.Errorf("the kernel logged a warning during this test")
		}
	})
}

func hasWarned() bool {
	const taintWarn = 1 << 9
	text, _ := os.ReadFile("/proc/sys/kernel/tainted")
	taints, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	return taints&taintWarn != 0
}
