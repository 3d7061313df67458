package verbs_test

import (
	"errors"
	"os"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/verbs"
)

// withoutCapabilities runs f on a thread that has dropped all capabilities. Its
// credentials therefore also differ from those that opened the device.
func withoutCapabilities(f func() error) (err error) {
	var wg sync.WaitGroup
	wg.Go(func() {
		runtime.LockOSThread() // and never unlocked, so no other goroutine gets it
		var none [2]unix.CapUserData
		if err = unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]); err == nil {
			err = f()
		}
	})
	wg.Wait()
	return err
}

func TestWithoutCapabilities(t *testing.T) {
	r := newRig(t)
	var limit unix.Rlimit
	test.Check(r, unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit), unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: 64 << 10, Max: limit.Max}))
	defer func() { test.Check(r, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &limit)) }()

	var (
		a, b *verbs.QP
		mr   *verbs.MR
	)
	test.Check(r, withoutCapabilities(func() (err error) {
		if mr, err = r.pd.RegisterMR(make([]byte, 8), verbs.AccessLocalWrite); err != nil {
			return err
		}
		if a, b, err = r.pd.Pair(verbs.QPConfig{}); err != nil {
			return err
		}
		return errors.Join(b.PostRecv(1, mr.SGE(0, 8)), a.Start().Send(1).Inline([]byte("ordinary")).Complete())
	}))
	r.received(b, 1)
	test.Equal(r, "the message", string(mr.Bytes()), "ordinary")

	err := withoutCapabilities(func() error { return test.ErrOf(r.pd.RegisterMR(make([]byte, 1<<20), 0)) })
	if !errors.Is(err, syscall.ENOMEM) || !strings.Contains(err.Error(), "RLIMIT_MEMLOCK") {
		t.Errorf("registering past the limit gives %v, want ENOMEM and the cure", err)
	}
}

func TestMappedMemory(t *testing.T) {
	r := newRig(t)
	a, _ := r.pair(verbs.QPConfig{})
	mem := test.Must(unix.Mmap(-1, 0, os.Getpagesize(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS))(r)
	mr := test.Must(r.pd.RegisterMR(mem[3:], readWrite))(r)
	test.Check(r, a.Start().Write(1, mr.Remote()).Inline([]byte("mapped")).Complete())
	r.sent(a, 1)
	r.sameBytes(mem[3:9], []byte("mapped"))

	test.Check(r, mr.Close(), unix.Mprotect(mem, unix.PROT_READ))
	test.ErrorIs(r, "read-only memory for writing", test.ErrOf(r.pd.RegisterMR(mem, readWrite)), syscall.EFAULT)
	test.Check(r, unix.Munmap(mem))
}
