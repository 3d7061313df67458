//go:build linux

// Package vm runs a program in a QEMU guest.
//
// The guest's only file system is an initramfs, which holds the program, what
// it needs from the host, and the agent as init. The kernel's messages arrive
// on a serial port. Everything else goes through a link to the agent.
package vm

import (
	"errors"
	"io"
	"os"
	"syscall"
	"time"

	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/arch"
	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/cache"
	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/kernel"
)

// ErrTimeout means that the program ran past Guest.Timeout.
var ErrTimeout = errors.New("time limit reached")

// A Guest describes one run of a program. Its files have the same paths in the
// guest as on the host.
type Guest struct {
	Arch    arch.Arch // see ProgramArch
	Cache   *cache.Cache
	Kernel  *kernel.Kernel
	Modules *kernel.LoadList

	Accel    Accel
	CPUs     int
	MemoryMB int
	Timeout  time.Duration // counts from the start of the program; 0 is no limit

	// ParallelCPUs gives each emulated CPU a host thread. Otherwise they take
	// turns on one thread, which is slower but safe: with several threads,
	// QEMU 7.2 can run a breakpoint that the kernel has already removed from
	// its own code (see poke_int3_handler), and the guest dies with "Oops: int3".
	// It has no effect under KVM.
	ParallelCPUs bool

	// QEMUArgs follow all others, so they can change the type of machine.
	QEMUArgs []string

	Args    []string // the program, by path or by name on PATH, and its arguments
	Env     []string // KEY=VALUE, over the defaults
	Dir     string   // the working directory, absolute
	With    []string // further programs, for the guest's PATH, and other files and directories
	Inputs  []string // files and directories to copy in if they exist, absolute
	Outputs []Output
	Root    string // a tree to copy to the guest's /, under the files above; may be empty

	Stdin          io.Reader // nil is empty
	Stdout, Stderr io.Writer
	Console        io.Writer        // gets all the kernel's messages; may be nil
	Warnings       io.Writer        // gets the kernel's WARNINGs and like reports, even while Run returns; may be nil
	Signals        <-chan os.Signal // passed on to the program; may be nil
}

// Run boots the guest and returns how the program ended.
func (g *Guest) Run() (syscall.WaitStatus, error) {
	m := machine{arch: g.Arch, cpus: g.CPUs, parallelCPUs: g.ParallelCPUs, memoryMB: g.MemoryMB, extraArgs: g.QEMUArgs, console: g.Console}
	var err error
	if m.image, err = g.Kernel.BootImage(g.Cache); err != nil {
		return 0, err
	}
	// The link uses virtio if the kernel has it. Otherwise it uses a serial
	// port, which is far slower. A board without one needs virtio built in.
	m.virtio = !boards[g.Arch].secondSerial
	if g.Modules.Has("virtio_pci") && g.Modules.Has("virtio_console") {
		m.virtio = true
		if err := errors.Join(g.Modules.Add("virtio_pci"), g.Modules.Add("virtio_console")); err != nil {
			return 0, err
		}
	}
	if m.initramfs, err = g.initramfs(m.virtio); err != nil {
		return 0, err
	}
	defer m.initramfs.Close()
	m.kvm = g.Accel.useKVM(g.Cache, g.Arch, m.image)
	status, err := g.supervise(m, bootLimit)
	if errors.Is(err, errNoBoot) && m.kvm {
		g.Cache.Logf("the boot failed under KVM; -accel tcg runs without it")
	}
	return status, err
}
