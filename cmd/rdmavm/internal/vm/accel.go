//go:build linux

package vm

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/cache"
)

// An Accel says how the guest's CPUs run.
type Accel string

// The choices of Accel.
const (
	Auto Accel = "auto" // KVM if it works
	KVM  Accel = "kvm"
	TCG  Accel = "tcg" // emulation
)

// kvmPatience is several times what KVM needs to boot a kernel. One that takes
// longer is no better than emulation.
const kvmPatience = 4 * time.Second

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

// useKVM decides. Under nested virtualisation /dev/kvm may open and QEMU may
// start, yet the guest never get anywhere, so only a boot tells. The verdict
// is kept until the host restarts.
func (a Accel) useKVM(c *cache.Cache, image string) bool {
	if a != Auto {
		return a == KVM
	}
	if runtime.GOARCH != "amd64" || unix.Access("/dev/kvm", unix.R_OK|unix.W_OK) != nil {
		return false
	}
	bootID, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	dir, err := c.Get("kvm-"+cache.Key(string(bootID)), func(dir string) error {
		works, err := bootsUnderKVM(image)
		if err != nil || !works {
			return err
		}
		return os.WriteFile(filepath.Join(dir, "works"), nil, 0o644)
	})
	return err == nil && unix.Access(filepath.Join(dir, "works"), unix.F_OK) == nil
}

// bootsUnderKVM boots a kernel with nothing to run, which panics when it is
// otherwise ready. An error means no verdict: QEMU gave up, which costs little
// to find out again, and may be the image's fault.
func bootsUnderKVM(image string) (bool, error) {
	q, err := machine{image: image, kvm: true, cpus: 2, memoryMB: 512}.start()
	if err != nil {
		return false, err
	}
	defer q.stop()
	select {
	case <-time.After(kvmPatience):
		return false, nil
	case <-q.exited:
	}
	if !strings.Contains(q.log.String(), "Unable to mount root") {
		return false, errNoBoot
	}
	return true, nil
}
