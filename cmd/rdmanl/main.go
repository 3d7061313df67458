// Rdmanl shows a host's RDMA devices, who uses them, and what they are doing.
// It changes no device and needs no other program, so it can be copied into any
// container. Only -netns needs privilege.
//
// Usage:
//
//	rdmanl [show [DEVICE...]]    devices and ports at a glance
//	rdmanl check [DEVICE...]     whether the host is fit for a job
//	rdmanl topo [DEVICE...]      which devices are nearest to each GPU
//	rdmanl top [DEVICE...]       which processes move data, and which are stuck
//	rdmanl owners [DEVICE...]    who holds what, largest first
//	rdmanl qps [DEVICE...]       each QP, with its owner and peer
//	rdmanl watch                 the current state, then changes as they happen
//	rdmanl rates [DEVICE...]     live throughput and error rates
//	rdmanl gids [DEVICE...]      the GID table of each port
//
// A DEVICE is a device's name, a port such as mlx5_0:1, a PCI address, a
// sub-function's name, a GUID, an IP address, or a network interface that carries
// the device's traffic, such as a bond or a VLAN. Every command takes -json, and
// -netns with "all" or a network namespace's path. The exit status is 0, 1 for a
// failure, or 2 for wrong usage; check gives 1 for a critical problem, and 3 if it
// cannot tell. The output is described in docs/command.md, and
// check in docs/checking.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/rdmanl/rdmanl/cmd/internal/version"
	"github.com/rdmanl/rdmanl/inventory"
)

const (
	exitOK      = 0
	exitFailure = 1
	exitUsage   = 2
	exitUnknown = 3
)

func main() {
	checkIfChild()
	// By default a write to a closed pipe kills a Go program with SIGPIPE. With
	// the signal ignored, it fails like any other write.
	signal.Ignore(syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// After the first signal, restore the default action. A second signal then
	// kills the process even if it is blocked on its output.
	context.AfterFunc(ctx, stop)
	os.Exit(run(ctx, inventory.Config{}, os.Args[1:], os.Stdout, os.Stderr))
}

// An invocation is one run of a command.
type invocation struct {
	options
	args           []string
	stdout, stderr io.Writer
	host           *inventory.Host
	// failed is set when a device could not be read. The command goes on with
	// the other devices, and exits with exitFailure.
	failed bool
	// chosen holds the devices that the arguments stand for. It is nil without arguments.
	chosen []inventory.Device
	// mayBeElsewhere is set if namespaces that the command does not read can have devices.
	mayBeElsewhere bool
}

// run returns the exit status. The flags change a copy of base, which lets a test
// supply a fake host.
func run(ctx context.Context, base inventory.Config, args []string, stdout, stderr io.Writer) int {
	in := &invocation{options: options{config: base}, args: args, stdout: stdout, stderr: stderr}
	cmd, err := in.parse(args)
	switch {
	case errors.Is(err, flag.ErrHelp):
		return in.exitStatus(write(stdout, usage(cmd)))
	case err != nil:
		in.warn(err.Error())
		fmt.Fprintln(stderr, "Run 'rdmanl -h' for usage.")
		return exitUsage
	case in.version:
		return in.exitStatus(writeLines(stdout, version.Line("rdmanl")))
	}
	in.checkRoots()
	if cmd.verdict != nil {
		return cmd.verdict(in, ctx)
	}
	runCommand := func(ctx context.Context) error {
		err := in.open(ctx)
		if in.host != nil {
			defer in.host.Close()
		}
		if err != nil {
			return err
		}
		return cmd.run(in, ctx)
	}
	if in.netnsPath != "" {
		err = whileNetNSLasts(ctx, in.netnsPath, runCommand)
	} else {
		err = runCommand(ctx)
	}
	if cmd.endless && ctx.Err() != nil {
		return exitOK
	}
	return in.exitStatus(err)
}

// exitStatus prints err, if there is one, and returns the status to exit with.
func (in *invocation) exitStatus(err error) int {
	if err != nil {
		in.printError(err)
	}
	if err != nil || in.failed {
		return exitFailure
	}
	return exitOK
}

// checkRoots warns of a mistyped -sys or -proc, which would otherwise look like
// a host that reports few values.
func (in *invocation) checkRoots() {
	for _, root := range []string{in.config.SysRoot, in.config.ProcRoot} {
		if info, err := os.Stat(root); root != "" && (err != nil || !info.IsDir()) {
			in.warn(fmt.Sprintf("cannot find the directory %q; going on without it", root))
		}
	}
}

// print writes a command's result, as JSON or as the lines that text returns.
func (in *invocation) print(result any, devices int, text func() []string) error {
	switch {
	case in.json:
		return writeJSON(in.stdout, result, "  ")
	case devices == 0:
		in.warnNoDevices()
		return nil
	}
	return writeLines(in.stdout, text()...)
}

// report prints an error that leaves the rest of the output valid, and makes the
// command fail. A device that was removed meanwhile does not make it fail.
func (in *invocation) report(err error) {
	if err != nil {
		in.printError(err)
		in.failed = in.failed || !errors.Is(err, os.ErrNotExist)
	}
}
