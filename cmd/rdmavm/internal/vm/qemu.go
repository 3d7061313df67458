//go:build linux

package vm

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/agent"
	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/tool"
)

const qemuProgram = "qemu-system-x86_64"

// A machine is the hardware of a guest.
type machine struct {
	image          string
	initramfs      *os.File // may be nil
	kvm, virtio    bool
	cpus, memoryMB int
	parallelCPUs   bool      // see Guest.ParallelCPUs
	console        io.Writer // may be nil
}

func (m machine) kernelCommandLine() string {
	words := []string{
		"console=ttyS0", "rdinit=" + agent.InitPath,
		// A kernel that has gone wrong must fail the run, at once.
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

// arguments expects the link as descriptor 3 and the initramfs as 4.
func (m machine) arguments() []string {
	args := []string{
		"-nodefaults", "-no-user-config", "-no-reboot", "-display", "none", "-nic", "none",
		"-machine", "pc", "-smp", strconv.Itoa(m.cpus), "-m", strconv.Itoa(m.memoryMB),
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
		// x86-64-v2, which some distributions' programs need. Emulated AVX is
		// slower than none. RDRAND seeds the kernel's generator at once.
		args = append(args, "-accel", "tcg,thread="+threads, "-cpu", "qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt,+rdrand")
	}
	if m.virtio {
		args = append(args, "-device", "virtio-serial-pci,max_ports=2", "-device", "virtserialport,chardev=link,nr=1")
	} else {
		args = append(args, "-serial", "chardev:link")
	}
	if m.initramfs != nil {
		args = append(args, "-initrd", "/proc/self/fd/4")
	}
	return args
}

// A qemu is a running machine.
type qemu struct {
	cmd    *exec.Cmd
	socket *os.File
	log    tail // the kernel's messages and QEMU's own; read it after stop
	exited chan struct{}
}

func (m machine) start() (*qemu, error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, fmt.Errorf("socketpair: %w", err)
	}
	theirs := os.NewFile(uintptr(fds[1]), "link")
	defer theirs.Close()
	q := &qemu{
		cmd:    tool.Command(qemuProgram, m.arguments()...),
		socket: os.NewFile(uintptr(fds[0]), "link"),
		exited: make(chan struct{}),
	}
	q.cmd.ExtraFiles = []*os.File{theirs, m.initramfs}
	q.cmd.SysProcAttr.Setpgid = true // the terminal's ^C is for the program
	q.cmd.Stdout = &q.log
	if m.console != nil {
		q.cmd.Stdout = io.MultiWriter(&q.log, m.console)
	}
	q.cmd.Stderr = q.cmd.Stdout
	if err := q.cmd.Start(); err != nil {
		q.socket.Close()
		if errors.Is(err, exec.ErrNotFound) {
			err = fmt.Errorf("%s is not installed: on Debian, run: sudo apt-get install qemu-system-x86", qemuProgram)
		}
		return nil, err
	}
	go func() {
		_ = q.cmd.Wait() // the session judges by what the agent said
		close(q.exited)
	}()
	return q, nil
}

func (q *qemu) stop() {
	_ = q.cmd.Process.Kill()
	<-q.exited
	q.socket.Close()
}

// withLastWords stops the machine and adds the end of its log to err.
func (q *qemu) withLastWords(err error) error {
	q.stop()
	words := tool.LastLines(q.log.String(), 100)
	if words == "" {
		return err
	}
	return fmt.Errorf("%w; its last words:\n%s", err, words)
}

// A tail keeps the end of what is written to it.
type tail struct{ text []byte }

func (t *tail) Write(p []byte) (int, error) {
	const keep = 64 << 10
	t.text = append(t.text, p...)
	t.text = t.text[max(0, len(t.text)-keep):]
	return len(p), nil
}

func (t *tail) String() string { return string(t.text) }
