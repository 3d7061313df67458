//go:build linux

package vm

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/agent"
	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/arch"
	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/tool"
)

// A board is what differs between the machines of two architectures.
type board struct {
	qemu, debianPackage string
	machine, console    string
	emulatedCPU         string
	secondSerial        bool // it has a serial port for the link, beside the console
}

var boards = map[arch.Arch]board{
	arch.AMD64: {
		qemu: "qemu-system-x86_64", debianPackage: "qemu-system-x86", machine: "pc", console: "ttyS0", secondSerial: true,
		// The CPU meets x86-64-v2, which some distributions' programs need. It
		// lacks AVX, because emulating that is slower than doing without. RDRAND
		// lets the kernel seed its random number generator at once.
		emulatedCPU: "qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt,+rdrand",
	},
	arch.ARM64: {
		// The default interrupt controller stops at 8 CPUs, and KVM may lack it.
		qemu: "qemu-system-aarch64", debianPackage: "qemu-system-arm", machine: "virt,gic-version=max", console: "ttyAMA0",
		// The CPU has the atomics of ARMv8.1 and every page size. It lacks pointer
		// authentication and SVE, which are slow to emulate.
		emulatedCPU: "neoverse-n1",
	},
}

// Check reports what keeps this host from running a guest of an architecture. It
// is quick, so it can come before any download.
func Check(guest arch.Arch, accel Accel) error {
	if accel == KVM && guest != arch.Host {
		return fmt.Errorf("KVM cannot run an %s guest on this %s host: leave out -accel kvm", guest, arch.Host)
	}
	b := boards[guest]
	if _, err := exec.LookPath(b.qemu); err != nil {
		return fmt.Errorf("%s is not installed: on Debian, run: sudo apt-get install %s", b.qemu, b.debianPackage)
	}
	return nil
}

// A machine is the hardware of a guest.
type machine struct {
	arch           arch.Arch
	image          string
	initramfs      *os.File // may be nil
	kvm, virtio    bool
	cpus, memoryMB int
	parallelCPUs   bool      // see Guest.ParallelCPUs
	extraArgs      []string  // see Guest.QEMUArgs
	console        io.Writer // may be nil
}

func (m machine) kernelCommandLine() string {
	words := []string{
		"console=" + boards[m.arch].console, "rdinit=" + agent.InitPath,
		// An oops or a panic ends QEMU at once, and so fails the run.
		"panic=-1", "oops=panic", "reboot=t",
		// These save time, and change nothing that a program relies on.
		"mitigations=off", "nokaslr", "cryptomgr.notests", "no_timer_check", "tsc=reliable", "edd=off",
		"noreplace-smp", "rcupdate.rcu_expedited=1", "init_on_alloc=0", "audit=0",
	}
	if m.console == nil {
		words = append(words, "loglevel=5")
	}
	return strings.Join(words, " ")
}

// arguments returns QEMU's arguments. They expect the link to the agent as
// descriptor 3, and the initramfs as descriptor 4.
func (m machine) arguments() []string {
	args := []string{
		"-nodefaults", "-no-user-config", "-no-reboot", "-display", "none", "-nic", "none",
		"-machine", boards[m.arch].machine, "-smp", strconv.Itoa(m.cpus), "-m", strconv.Itoa(m.memoryMB),
		"-kernel", m.image, "-append", m.kernelCommandLine(),
		"-serial", "stdio", "-chardev", "socket,id=link,fd=3",
	}
	if m.kvm {
		args = append(args, "-accel", "kvm", "-cpu", "host")
	} else {
		threads := "single"
		if m.parallelCPUs {
			threads = "multi"
		}
		args = append(args, "-accel", "tcg,thread="+threads, "-cpu", boards[m.arch].emulatedCPU)
	}
	if m.virtio {
		args = append(args, "-device", "virtio-serial-pci,max_ports=2", "-device", "virtserialport,chardev=link,nr=1")
	} else if boards[m.arch].secondSerial {
		args = append(args, "-serial", "chardev:link")
	}
	if m.initramfs != nil {
		args = append(args, "-initrd", "/proc/self/fd/4")
	}
	return append(args, m.extraArgs...)
}

// A qemu is a running machine.
type qemu struct {
	cmd    *exec.Cmd
	socket *os.File
	log    tailBuffer // the kernel's messages and QEMU's own; read it after stop
	exited chan struct{}
}

func (m machine) start() (*qemu, error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, fmt.Errorf("socketpair: %w", err)
	}
	qemuEnd := os.NewFile(uintptr(fds[1]), "link")
	defer qemuEnd.Close()
	q := &qemu{
		cmd:    tool.Command(boards[m.arch].qemu, m.arguments()...),
		socket: os.NewFile(uintptr(fds[0]), "link"),
		exited: make(chan struct{}),
	}
	q.cmd.ExtraFiles = []*os.File{qemuEnd, m.initramfs}
	q.cmd.SysProcAttr.Setpgid = true // ^C must reach the guest's program, and not kill QEMU
	q.cmd.Stdout = &q.log
	if m.console != nil {
		q.cmd.Stdout = io.MultiWriter(&q.log, m.console)
	}
	q.cmd.Stderr = q.cmd.Stdout
	if err := q.cmd.Start(); err != nil {
		q.socket.Close()
		return nil, err
	}
	go func() {
		_ = q.cmd.Wait() // the agent reports the outcome; QEMU's own status says nothing of it
		close(q.exited)
	}()
	return q, nil
}

func (q *qemu) stop() {
	_ = q.cmd.Process.Kill()
	<-q.exited
	q.socket.Close()
}

// stopWithLog stops the machine, and returns err with the end of its log.
func (q *qemu) stopWithLog(err error) error {
	q.stop()
	lines := tool.LastLines(q.log.String(), 100)
	if lines == "" {
		return err
	}
	return fmt.Errorf("%w; its log ends with:\n%s", err, lines)
}

// A tailBuffer keeps the last 64 KiB that were written to it.
type tailBuffer struct{ text []byte }

func (t *tailBuffer) Write(p []byte) (int, error) {
	const keep = 64 << 10
	t.text = append(t.text, p...)
	t.text = t.text[max(0, len(t.text)-keep):]
	return len(p), nil
}

func (t *tailBuffer) String() string { return string(t.text) }
