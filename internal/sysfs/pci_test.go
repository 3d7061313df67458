//go:build linux

package sysfs

import (
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/filetree"
)

func TestHandBuiltPCIIsWholeOrNil(t *testing.T) {
	for file, content := range map[string]string{"physfn": "not a link", "vendor": filetree.FailsEIO, "numa_node": "x"} {
		pci, err := openDevice(t, "device", "-> 0000:3b:00.0", "0000:3b:00.0/"+file, content).PCI()
		failsAt(t, err, "device/"+file)
		test.Equal(t, "function beside a bad "+file, pci, nil)
	}
}

func FuzzPCIAddress(f *testing.F) {
	f.Add("ffffffff:ff:1f.7")
	f.Fuzz(func(t *testing.T, text string) {
		test.Equal(t, "an address matches itself", MatchPCIAddress(text, text), IsPCIAddress(text))
	})
}
