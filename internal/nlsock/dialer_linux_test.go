package nlsock_test

import (
	"errors"
	"os"
	"runtime"
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl/internal/nlsock"
	"github.com/rdmanl/rdmanl/internal/test"
)

func TestDialerRefusesOtherDescriptors(t *testing.T) {
	fds := []int{-1, 1 << 30}
	for _, path := range []string{"/proc/self/ns/uts", "/proc/self/status", "/"} {
		f := test.Must(os.Open(path))(t)
		defer f.Close()
		fds = append(fds, int(f.Fd()))
	}
	for _, fd := range fds {
		var refusal *nlsock.NamespaceError
		if _, err := nlsock.NewDialer(fd); !errors.As(err, &refusal) || refusal.Entering {
			t.Errorf("descriptor %d: got the error %v", fd, err)
		}
	}
}

// Entering one's own namespace must not take setns, which needs privilege.
func TestEnterOwnNamespace(t *testing.T) {
	ns := test.Must(os.Open("/proc/self/ns/net"))(t)
	dialer := test.Must(nlsock.NewDialer(int(ns.Fd())))(t)
	defer dialer.Close()
	test.Check(t, ns.Close()) // The Dialer has a copy.

	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	caller, ran := syscall.Gettid(), 0
	test.Check(t, dialer.Enter(func() error {
		ran = syscall.Gettid()
		return nil
	}))
	test.Equal(t, "the thread", ran, caller)
}
