package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/rdmanl/rdmanl/inventory"
)

// netnsDir is where `ip netns` keeps the namespaces that it names.
const netnsDir = "/run/netns/"

// setNetNS takes the value of -netns.
func (o *options) setNetNS(value string) error {
	o.config.AllNamespaces, o.netnsPath = false, ""
	switch {
	case value == "":
		return errors.New("want all, a path such as /proc/PID/ns/net, or a name from 'ip netns'")
	case value == "all":
		o.config.AllNamespaces = true
	case strings.Contains(value, "/"):
		o.netnsPath = value
	default:
		o.netnsPath = netnsDir + value
	}
	return nil
}

// openHost opens a Host on the network namespace at path. An empty path leaves
// the choice of namespace to config.
func openHost(config inventory.Config, path string) (*inventory.Host, error) {
	netns, err := openNetNS(path)
	if err != nil {
		return nil, err
	}
	defer netns.Close()
	return openHostIn(config, netns)
}

// openNetNS returns nil for an empty path.
func openNetNS(path string) (*os.File, error) {
	if path == "" {
		return nil, nil
	}
	if _, err := statNetNS(path); err != nil {
		return nil, err
	}
	// O_NONBLOCK is for a FIFO that has taken the file's place since the check.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, netnsError(path, err)
	}
	return file, nil
}

// openHostIn is openHost for the result of openNetNS.
func openHostIn(config inventory.Config, netns *os.File) (*inventory.Host, error) {
	if netns == nil {
		return inventory.Open(&config)
	}
	config.NetNS = int(netns.Fd())
	host, err := inventory.Open(&config)
	if errors.Is(err, os.ErrInvalid) || errors.Is(err, os.ErrPermission) {
		return nil, netnsError(netns.Name(), err)
	}
	return host, err
}

// statNetNS refuses what cannot be a namespace without opening it, because opening
// a FIFO blocks and opening a device can have effects.
func statNetNS(path string) (os.FileInfo, error) {
	info, err := os.Stat(path)
	if err == nil && !info.Mode().IsRegular() {
		err = os.ErrInvalid
	}
	if err != nil {
		return nil, netnsError(path, err)
	}
	return info, nil
}

// netnsError explains why a namespace cannot be opened. It does not wrap err,
// because report would take a missing path for a device that was removed.
func netnsError(path string, err error) error {
	cause := err.Error()
	switch {
	case errors.Is(err, os.ErrNotExist):
		cause = "it does not exist. 'ip netns' lists the names in " + netnsDir + ", and a process's namespace is /proc/PID/ns/net"
	case errors.Is(err, os.ErrInvalid):
		cause = "it is not a network namespace"
	case errors.Is(err, os.ErrPermission):
		cause = "permission denied. Entering a namespace needs CAP_SYS_ADMIN, and opening another user's /proc/PID/ns/net needs CAP_SYS_PTRACE"
	}
	return fmt.Errorf("rdmanl: cannot open the network namespace %q: %s", path, cause)
}

// netnsCheckInterval is how long the command can keep a deleted namespace alive.
const netnsCheckInterval = time.Second

var errNetNSGone = errors.New("stopping, so that the namespace can be freed and its devices can return to the host")

// whileNetNSLasts runs a command for as long as path names the same namespace.
// An open Host keeps its namespace alive, and the kernel returns a deleted pod's
// devices to the host only when the namespace is freed (rdma_dev_exit_net).
func whileNetNSLasts(ctx context.Context, path string, command func(context.Context) error) error {
	first, err := statNetNS(path)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(netnsCheckInterval):
			}
			if now, err := os.Stat(path); err != nil || !os.SameFile(first, now) {
				cancel(errNetNSGone)
			}
		}
	}()
	err = command(ctx)
	if err != nil && errors.Is(context.Cause(ctx), errNetNSGone) {
		return fmt.Errorf("rdmanl: %q no longer names the same network namespace: %w", path, errNetNSGone)
	}
	return err
}

// closeWithNetNS closes host as soon as whileNetNSLasts finds its namespace gone. The
// command itself may be blocked on its output then, as under a pager.
func closeWithNetNS(ctx context.Context, host *inventory.Host) {
	context.AfterFunc(ctx, func() {
		if errors.Is(context.Cause(ctx), errNetNSGone) {
			_ = host.Close() // Nothing was written, so nothing can be lost.
		}
	})
}
