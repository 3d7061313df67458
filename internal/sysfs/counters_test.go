//go:build linux

package sysfs

import (
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/filetree"
)

func cancelledStep() error { return syscall.ECANCELED }

func TestHandBuiltStandardCounters(t *testing.T) {
	const dir = "ports/1/counters/"
	files := []string{dir + "b", "0", dir + "refused", filetree.FailsEINVAL, dir + "skipped", filetree.FailsEIO, dir + "unkept", "N/A (no PMA)"}
	read := func(files ...string) (StandardCounters, error) {
		return openDevice(t, files...).StandardCounters(1, []string{"skipped"}, noStep)
	}
	want := StandardCounters{map[string]uint64{"b": 0}, []string{"refused", "unkept"}}
	test.Equal(t, "counters", test.Must(read(files...))(t), want)
	test.Equal(t, "counters of a port without any", test.Must(read())(t), StandardCounters{})
	for _, content := range []string{filetree.FailsEIO, "-1"} {
		got, err := read(append(files, dir+"a", content)...)
		failsAt(t, err, dir+"a")
		test.Equal(t, "counters beside one that fails", got, want)
	}
	_, err := openDevice(t, files...).StandardCounters(1, nil, cancelledStep)
	test.ErrorIs(t, "a step that fails", err, syscall.ECANCELED)
}

func TestHandBuiltHardwareCounters(t *testing.T) {
	const dir = "ports/1/hw_counters/"
	files := []string{dir + "a", "7", dir + "lifespan", "10"}
	test.Equal(t, "counters", test.Must(openDevice(t, files...).PortCounters(1, noStep))(t), map[string]uint64{"a": 7})
	test.Equal(t, "counters of a port without any", test.Must(openDevice(t).PortCounters(1, noStep))(t), nil)
	for _, content := range []string{filetree.FailsEIO, filetree.FailsEINVAL, "-1", "-> nowhere"} {
		got, err := openDevice(t, append(files, dir+"b", content)...).PortCounters(1, noStep)
		failsAt(t, err, dir+"b")
		test.Equal(t, "counters beside one that fails", got, nil)
	}
	_, err := openDevice(t, files...).PortCounters(1, cancelledStep)
	test.ErrorIs(t, "a step that fails", err, syscall.ECANCELED)
}

func TestHandBuiltRefusalOfAnAnsweredQuery(t *testing.T) {
	const dir = "ports/1/counters/"
	files := []string{dir + "port_rcv_data", "5", dir + "symbol_error", filetree.FailsEINVAL}
	test.Must(openDevice(t, files...).StandardCounters(1, nil, noStep))(t)
	got, err := openDevice(t, append(files, dir+"port_xmit_data", filetree.FailsEINVAL)...).StandardCounters(1, nil, noStep)
	failsAt(t, err, dir+"port_xmit_data")
	test.Equal(t, "the other counters", got.Values, map[string]uint64{"port_rcv_data": 5})
}
