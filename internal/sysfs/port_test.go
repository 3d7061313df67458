//go:build linux

package sysfs

import (
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/filetree"
)

func TestHandBuiltRate(t *testing.T) {
	rate := func(content string) (Rate, error) { return openDevice(t, "ports/1/rate", content).Rate(1) }
	for content, want := range map[string]Rate{
		"2.5 Gb/sec (1X SDR)": {2.5e9, 1, "SDR"}, "120 Gb/sec (12X FDR10)": {120e9, 12, "FDR10"}, "0 Gb/sec (1X)": {Width: 1},
		"10 Gb/sec": {BitsPerSecond: 10e9}, filetree.FailsEINVAL: {}, "-> nowhere": {},
	} {
		test.Equal(t, content, test.Must(rate(content))(t), want)
	}
	for _, content := range []string{"fast", "10 Gb/sec (wide)", "NaN Gb/sec", "-5 Gb/sec", "1e400 Gb/sec", filetree.FailsEIO} {
		failsAt(t, test.ErrOf(rate(content)), "dev0/ports/1/rate")
	}
}

func TestHandBuiltIPoIBThatIsBeingRemoved(t *testing.T) {
	const dir = "device/net/ib0/"
	d := openDevice(t, dir+"type", "32", dir+"dev_port", "0", dir+"ifindex", filetree.FailsEINVAL, dir+"iflink", filetree.FailsEINVAL)
	interfaces, err := d.IPoIB(1)
	test.Check(t, err)
	test.Equal(t, "interfaces", interfaces, nil)
}

func FuzzParseRate(f *testing.F) {
	f.Add("2.5 Gb/sec (1X SDR)")
	f.Fuzz(func(t *testing.T, text string) {
		if rate, _ := parseRate(text); rate.BitsPerSecond > 1e18 {
			t.Errorf("rate %v from %q", rate, text)
		}
	})
}

func TestHandBuiltPKeys(t *testing.T) {
	read := func(second string) ([]uint16, error) {
		return openDevice(t, "ports/1/pkeys/0", "0xffff", "ports/1/pkeys/1", second).PKeys(1, noStep)
	}
	test.Equal(t, "keys", test.Must(read("0x8001"))(t), []uint16{0xffff, 0x8001})
	for _, content := range []string{"0x10000", "none", filetree.FailsEINVAL} {
		failsAt(t, test.ErrOf(read(content)), "pkeys/1")
	}
}
