//go:build linux

package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rdmanl/rdmanl/cmd/internal/version"
	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/agent"
	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/arch"
	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/cache"
	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/vm"
)

// rdmavm's own exit statuses are those of timeout(1), because programs seldom
// use them.
const (
	exitTimeout = 124
	exitFailure = 125
)

func main() {
	if agent.IsInit() {
		agent.Main()
	}
	status, err := run(os.Args[1:])
	if errors.Is(err, flag.ErrHelp) {
		_, err = fmt.Print(usage())
	}
	switch {
	case err != nil:
		fmt.Fprintln(os.Stderr, "rdmavm:", err)
		if errors.Is(err, vm.ErrTimeout) {
			os.Exit(exitTimeout)
		}
		os.Exit(exitFailure)
	case status.Signaled():
		dieOfSignal(status.Signal())
	default:
		os.Exit(status.ExitStatus())
	}
}

func run(args []string) (syscall.WaitStatus, error) {
	o, err := parseOptions(args)
	if err != nil {
		return 0, err
	}
	if o.version {
		_, err := fmt.Println(version.Line("rdmavm"))
		return 0, err
	}
	g := &vm.Guest{
		Accel: o.accel, CPUs: o.cpus, ParallelCPUs: o.parallelCPUs, MemoryMB: o.memoryMB, QEMUArgs: o.qemuArgs, Timeout: o.timeout,
		Args: o.args, Env: o.env, With: o.with, Root: o.root,
		Stdin: stdin(), Stdout: os.Stdout, Stderr: os.Stderr,
	}
	if o.verbose {
		g.Console = os.Stderr
	}
	if g.Arch, err = guestArch(g); err != nil {
		return 0, err
	}
	if g.Cache, err = cache.Open(os.Stderr); err != nil {
		return 0, err
	}
	if g.Kernel, g.Modules, err = prepareKernel(g.Cache, o, g.Arch); err != nil {
		return 0, err
	}
	if len(o.args) == 0 {
		_, err := fmt.Println(shellJoin("-kernel", g.Kernel.Image, "-modules", g.Kernel.ModuleDir))
		return 0, err
	}

	if g.Dir, err = syscall.Getwd(); err != nil {
		return 0, fmt.Errorf("finding the working directory: %w", err)
	}
	g.Inputs = []string{filepath.Join(g.Dir, "testdata")}
	for _, dir := range o.out {
		dir = resolve(g.Dir, dir)
		if info, err := os.Stat(dir); err == nil && !info.IsDir() {
			return 0, fmt.Errorf("-out %s is not a directory", dir)
		}
		g.Outputs = append(g.Outputs, vm.Output{Path: dir, IsDir: true})
	}
	addGoTestFiles(g)

	signals := make(chan os.Signal, 2)
	for _, s := range []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT, syscall.SIGHUP} {
		if !signal.Ignored(s) { // as under nohup
			signal.Notify(signals, s)
		}
	}
	g.Signals = signals
	return runAndReportWarnings(g, o.failOnWarning)
}

// guestArch returns the architecture of the program, if this host can run such a
// guest. With no program, it returns the one that go test would build for.
func guestArch(g *vm.Guest) (arch.Arch, error) {
	if len(g.Args) == 0 {
		goarch := cmp.Or(os.Getenv("GOARCH"), string(arch.Host))
		if guest := arch.OfGOARCH(goarch); guest != "" {
			return guest, nil
		}
		return "", fmt.Errorf("there is no guest for %q: set GOARCH to amd64 or arm64", goarch)
	}
	guest, err := g.ProgramArch()
	if err != nil {
		return "", err
	}
	if g.Root != "" && guest == arch.Host { // Its libraries would clash with the host's.
		return "", fmt.Errorf("-root is for a program of another architecture, and %s is for %s: set GOARCH, or use -with", g.Args[0], guest)
	}
	return guest, vm.Check(guest, g.Accel)
}

// resolve makes path absolute, taking it to be relative to dir.
func resolve(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

// stdin returns the program's input. It is nil in a background job, because
// reading the terminal would stop the job with SIGTTIN.
func stdin() io.Reader {
	if foreground, err := unix.IoctlGetUint32(0, unix.TIOCGPGRP); err == nil && int(foreground) != unix.Getpgrp() {
		return nil
	}
	return os.Stdin
}

// dieOfSignal kills this process with the signal that killed the program. The Go
// runtime would turn some signals into a stack trace, so it first restores the
// default action.
func dieOfSignal(s syscall.Signal) {
	const sigsetSize = 8
	var defaultAction [4]uint64
	_ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) // a core dump of rdmavm would pass for the program's
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(s), uintptr(unsafe.Pointer(&defaultAction)), 0, sigsetSize, 0, 0)
	_ = unix.Tgkill(unix.Getpid(), unix.Gettid(), s)
	os.Exit(128 + int(s))
}
