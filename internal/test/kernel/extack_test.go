//go:build integration && linux

package kernel

import (
	"errors"
	"os"
	"os/exec"
	"runtime"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/rdmatest"
)

// refuseExtAck makes the process's setsockopt refuse NETLINK_EXT_ACK, as gVisor's does.
func refuseExtAck(t *testing.T) {
	const load, jumpIfEqual = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ
	const number, level, option = 0, 24, 32 // offsets in a little-endian seccomp_data
	filter := []unix.SockFilter{
		{Code: load, K: number}, {Code: jumpIfEqual, K: unix.SYS_SETSOCKOPT, Jf: 5},
		{Code: load, K: level}, {Code: jumpIfEqual, K: unix.SOL_NETLINK, Jf: 3},
		{Code: load, K: option}, {Code: jumpIfEqual, K: unix.NETLINK_EXT_ACK, Jf: 1},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOPROTOOPT)},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	test.Check(t, unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program))); errno != 0 {
		t.Fatal(errno)
	}
	test.ErrorIs(t, "the option", unix.SetsockoptInt(-1, unix.SOL_NETLINK, unix.NETLINK_EXT_ACK, 1), unix.ENOPROTOOPT)
}

// A seccomp filter cannot be removed, so the test runs itself in a child process.
func TestWithoutExtendedAcknowledgements(t *testing.T) {
	const variable = "RDMANL_TEST_DEVICE"
	name := os.Getenv(variable)
	if name == "" {
		child := exec.Command(test.Must(os.Executable())(t), "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), variable+"="+rdmatest.New(t).Name)
		if out, err := child.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		return
	}
	refuseExtAck(t)
	c := guest.OpenConn(t)
	d := test.Must(c.DeviceByName(name))(t).Index
	test.ErrorIs(t, "a missing port", test.ErrOf(c.Port(rdmanl.PortReq{DevIndex: d, PortIndex: 2})), os.ErrNotExist)
	test.ErrorIs(t, "a raw CQ", test.ErrOf(c.RawCQ(rdmanl.CQReq{DevIndex: d})), errors.ErrUnsupported)
	// The command must not be taken for one that the kernel lacks.
	test.ErrorIs(t, "a bad mask", c.SetAutoCounterMode(rdmanl.SetAutoCounterModeReq{DevIndex: d, PortIndex: 1, Mask: 1 << 9}), os.ErrInvalid)
}
