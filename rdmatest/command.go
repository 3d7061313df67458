package rdmatest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// Command is like [exec.Command], for a program that runs on the device's host. The
// program is killed when the test ends, if the test binary dies, or if a server that
// [Device.Start] started earlier fails. Its Wait then gives an error. On a device that is not one of a
// pair, it outlives a dead test binary if Env is replaced.
//
// On a device of a pair, the program is in the host's network namespace and sees
// the host's /sys and /dev/infiniband. To get there, the command starts this executable
// again, which enters the host during package initialization and replaces itself with the
// program. So the init functions of some of your packages may run there first, and
// Path and Args[0] must stay as they are. To run a program as another user, make it
// with [exec.Command] instead, and start it inside [Device.Do].
func (d *Device) Command(name string, args ...string) *exec.Cmd {
	if d == nil || d.set == nil {
		return &exec.Cmd{Path: name, Err: errNotMade}
	}
	if d.host != nil { // the end of the host kills it
		return d.command(d.set.clientContext(context.Background()), name, args)
	}
	cmd := d.command(d.set.clientContext(d.set.ended), name, args)
	cmd.Env = append(os.Environ(), programMark())
	return cmd
}

func (d *Device) command(ctx context.Context, name string, args []string) *exec.Cmd {
	cmd := checkProgram(exec.CommandContext(ctx, name, args...))
	if d.set.ended.Err() != nil {
		cmd.Err = fmt.Errorf("rdmatest: %w", errEnded)
	} else if err := d.set.serverFailure(); err != nil && ctx.Err() != nil {
		cmd.Err = fmt.Errorf("rdmatest: %w", err)
	}
	if cmd.Err == nil && d.host != nil {
		cmd.Args[0] = d.host.launchPrefix() + d.host.path + " " + strings.Join(*d.host.nodes.Load(), ",") + " " + cmd.Path
		cmd.Path = "/proc/self/exe"
	}
	return cmd
}

// checkProgram makes Start fail if the program is missing. Package exec looks only for
// a bare name in advance, and a launcher would start whether its program exists or
// not. A relative path cannot be checked, because the caller may yet set Dir.
func checkProgram(cmd *exec.Cmd) *exec.Cmd {
	if cmd.Err == nil && filepath.IsAbs(cmd.Path) {
		_, cmd.Err = exec.LookPath(cmd.Path)
	}
	if inGuest() && (errors.Is(cmd.Err, exec.ErrNotFound) || errors.Is(cmd.Err, os.ErrNotExist)) {
		cmd.Err = fmt.Errorf("%w; this guest was started without -with %s", cmd.Err, cmd.Args[0])
	}
	return cmd
}

// A process is a launcher if its Args[0] is "launcherName ID NAMESPACE NODES PROGRAM",
// with the ID and the path of a network namespace, the host's nodes with commas between
// them, and the path of a program. That leaves the environment and the other arguments
// to the caller.
const launcherName = "rdmatest-launcher"

func (h *host) launchPrefix() string { return fmt.Sprintf("%s %d ", launcherName, h.id) }

// Package initialization runs on the main thread, and stays on it.
func init() {
	if len(os.Args) == 0 {
		return
	}
	if words := strings.SplitN(os.Args[0], " ", 5); len(words) == 5 && words[0] == launcherName {
		err := launch(words[1], words[2], words[3], words[4])
		fmt.Fprintf(os.Stderr, "rdmatest: run %q on a host: %v\n", words[4], err)
		os.Exit(127) // as a shell does for a command that it cannot find
	}
}

// launch returns only if it fails.
func launch(inode, path, nodes, program string) error {
	ns, err := os.Open(path)
	if err != nil {
		return err
	}
	// The path names a descriptor of the parent, which reuses it after the test.
	if strconv.FormatUint(inodeOf(ns), 10) != inode {
		return errEnded
	}
	if err := enterHost(ns); err != nil {
		return err
	}
	if err := showOnlyNodes(strings.Split(nodes, ",")); err != nil {
		return err
	}
	currentDir().enter() // again, because it may be in the /sys that is now hidden
	return syscall.Exec(program, append([]string{program}, os.Args[1:]...), os.Environ())
}

// runs reports whether another process is on the host, or is a launcher that is
// about to enter it.
func (h *host) runs(pid int) bool {
	if pid == os.Getpid() {
		return false
	}
	// A launcher changes its namespace before its command line, so look in the other order.
	return strings.HasPrefix(procFile(pid, "cmdline"), h.launchPrefix()) || namespaceOf(pid) == h.id
}
