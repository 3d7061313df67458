//go:build linux && integration

package netdev

import (
	"os"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rdmanl/rdmanl/internal/nlsock"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
)

const modprobeMark = "/netdev-test-modprobe"

// TestMain lets the test binary stand in for modprobe, which the kernel runs with -q.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "-q" {
		_ = os.WriteFile(modprobeMark, nil, 0o600) // The test notices a missing mark.
		return
	}
	m.Run()
}

// openWithVeth makes the pair v0 and v1, with the indices 500 and 501. Each counts the
// other's index as peer_ifindex. v0 has enough counters to fill more than a page.
func openWithVeth(t *testing.T) *Conn {
	guest.Require(t)
	guest.IP(t, "link add name v0 index 500 group 7 numrxqueues 128 type veth peer name v1 index 501")
	dialer := test.Must(nlsock.NewDialer(0))(t)
	defer dialer.Close()
	c := test.Must(Open(dialer))(t)
	t.Cleanup(func() {
		guest.IP(t, "link delete group 7")
		test.Check(t, c.Close())
	})
	return c.(*Conn)
}

func TestCountersThroughATradeOfNames(t *testing.T) {
	c, traded := openWithVeth(t), false
	counters, err := withName(c, 500, func(name string) (map[string]uint64, error) {
		if !traded {
			traded = true
			guest.IP(t, "link set v0 name moved")
			guest.IP(t, "link set v1 name v0")
		}
		return c.readCounters(name)
	})
	test.Check(t, err)
	test.Equal(t, "peer", counters["peer_ifindex"], 501)
	test.Equal(t, "counters of a missing interface", test.Must(c.Counters(502))(t), nil)
}

func TestAStaleCountIsNoticed(t *testing.T) {
	c := openWithVeth(t)
	count := uint32(len(test.Must(c.Counters(500))(t)))
	test.Equal(t, "the values fill more than a page", int(count)*valueSize > os.Getpagesize(), true)
	for _, stale := range []uint32{1, count - 1, count + 1} {
		test.ErrorIs(t, "names", test.ErrOf(c.readTable("v0", nameSize, unix.ETHTOOL_GSTRINGS, statsSet, stale)), errChanged)
		test.ErrorIs(t, "values", test.ErrOf(c.readTable("v0", valueSize, unix.ETHTOOL_GSTATS, stale)), errChanged)
	}
}

func TestAMissingNameLoadsNoModule(t *testing.T) {
	const setting = "/proc/sys/kernel/modprobe"
	c, old := openWithVeth(t), test.Must(os.ReadFile(setting))(t)
	test.Check(t, os.WriteFile(setting, []byte(test.Must(os.Executable())(t)), 0))
	t.Cleanup(func() { test.Check(t, os.WriteFile(setting, old, 0)) })

	test.Equal(t, "link", test.Must(c.Lookup("missing"))(t) == nil, true)
	info := unix.EthtoolDrvinfo{Cmd: unix.ETHTOOL_GDRVINFO}
	test.ErrorIs(t, "ethtool", c.ethtool("missing", unsafe.Pointer(&info)), unix.ENODEV)
	test.ErrorIs(t, "the mark", os.Remove(modprobeMark), os.ErrNotExist)

	// The plain ioctl does run modprobe.
	fd := test.Must(unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0))(t)
	test.ErrorIs(t, "the plain ioctl", test.ErrOf(unix.IoctlGetEthtoolDrvinfo(fd, "missing")), unix.ENODEV)
	test.Check(t, os.Remove(modprobeMark), unix.Close(fd))
}
