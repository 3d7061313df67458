//go:build linux

package vm

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/arch"
	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/cache"
	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/tool"
)

// An Accel says how the guest's CPUs run.
type Accel string

// The choices of Accel.
const (
	Auto Accel = "auto" // KVM if it works
	KVM  Accel = "kvm"
	TCG  Accel = "tcg" // emulation
)

const (
	// kvmBootLimit is several times what KVM needs to boot a kernel. A KVM that
	// takes longer is no better than emulation.
	kvmBootLimit = 4 * time.Second
	// kvmRetryAfter is how long a probe that ran out of time is remembered. It
	// spares each run the wait on a host whose KVM hangs. It is short because
	// the host may only have been busy.
	kvmRetryAfter = 10 * time.Minute
)

// MarshalText implements encoding.TextMarshaler.
func (a Accel) MarshalText() ([]byte, error) { return []byte(a), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (a *Accel) UnmarshalText(text []byte) error {
	switch choice := Accel(text); choice {
	case Auto, KVM, TCG:
		*a = choice
		return nil
	}
	return errors.New("want auto, kvm or tcg")
}

// useKVM reports whether to run the kernel image under KVM.
func (a Accel) useKVM(c *cache.Cache, guest arch.Arch, image string) bool {
	if a != Auto {
		return a == KVM
	}
	return guest == arch.Host && unix.Access("/dev/kvm", unix.R_OK|unix.W_OK) == nil && kvmWorks(c, image, kvmBootLimit)
}

// kvmWorks reports whether KVM can boot a kernel within limit. Only a boot can
// tell: under nested virtualisation /dev/kvm may open and QEMU may start, and
// the guest still hangs.
//
// The result is a cache entry. After a success it holds the file "works", and
// lasts until the host restarts. After a timeout it is empty, and lasts for
// kvmRetryAfter. Any other failure is quick and may be the image's fault, so it
// is not remembered.
func kvmWorks(c *cache.Cache, image string, limit time.Duration) bool {
	bootID, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	name := "kvm-" + cache.Key(string(bootID))
	entry := filepath.Join(c.Dir, name)
	if info, err := os.Stat(entry); err == nil && time.Since(info.ModTime()).Abs() > kvmRetryAfter {
		_ = unix.Rmdir(entry) // fails, as it should, if the entry holds "works"
	}
	_, err := c.Get(name, func(dir string) error {
		switch err := probeKVM(image, limit); {
		case errors.Is(err, os.ErrDeadlineExceeded):
			c.Logf("KVM did not boot a kernel in %v, so guests are emulated for the next %.0f minutes (see -accel)", limit, kvmRetryAfter.Minutes())
			return nil
		case err != nil:
			return err
		}
		return os.WriteFile(filepath.Join(dir, "works"), nil, 0o644)
	})
	if err != nil {
		c.Logf("emulating the guest (see -accel), because the check of KVM failed: %v", err)
		return false
	}
	return unix.Access(filepath.Join(entry, "works"), unix.F_OK) == nil
}

// probeKVM boots the image without an initramfs. A kernel that boots then
// panics for lack of a root file system, which ends QEMU. The error is
// os.ErrDeadlineExceeded if that takes longer than limit.
func probeKVM(image string, limit time.Duration) error {
	q, err := machine{arch: arch.Host, image: image, kvm: true, cpus: 2, memoryMB: 512}.start()
	if err != nil {
		return err
	}
	defer q.stop()
	select {
	case <-time.After(limit):
		return os.ErrDeadlineExceeded
	case <-q.exited:
	}
	if log := q.log.String(); !strings.Contains(log, "Unable to mount root") {
		return fmt.Errorf("%w: %s", errNoBoot, tool.LastLines(log, 1))
	}
	return nil
}
