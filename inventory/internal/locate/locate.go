// Package locate finds which RDMA devices exist, in which network namespace, and which sysfs
// shows them. It never asks a driver anything.
package locate

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/internal/platform"
	"github.com/rdmanl/rdmanl/internal/sysfs"
)

// Config holds the fields of inventory.Config that say where to look. The roots must be set.
type Config struct {
	NetNS                    int
	AllNamespaces, Transient bool
	SysRoot, ProcRoot        string
}

// A Locator lists devices. It is safe for concurrent use.
type Locator struct {
	System platform.System
	// Namespace is the one that Config.NetNS names, and Home its sockets. Home is nil
	// if the Locator is transient.
	Namespace platform.Namespace
	Home      *Sockets

	config    Config
	sysRoot   sysfs.Root
	ownSysfs  ownSysfs
	opened    Closers
	placement atomic.Pointer[placement]
	nodes     atomic.Pointer[nodesReading]
	mounts    mounts
}

// Open returns a Locator, which keeps its namespace alive until it is closed.
func Open(system platform.System, config Config) (*Locator, error) {
	l := &Locator{System: system, config: config, sysRoot: sysfs.At(config.SysRoot)}
	l.mounts.byInode = make(map[uint64]*mount)
	l.opened.add(&l.mounts)
	if err := l.connect(); err != nil {
		_ = l.Close() // The first error is the one to report.
		return nil, err
	}
	return l, nil
}

// Close does nothing the second time.
func (l *Locator) Close() error { return l.opened.Close() }

func (l *Locator) connect() (err error) {
	if l.Namespace, err = l.System.Namespace(l.config.NetNS); err != nil {
		return err
	}
	l.opened.add(l.Namespace)
	l.checkSysRoot()
	if l.config.Transient {
		return nil
	}
	if l.Home, err = dial(l.Namespace); err != nil {
		return err
	}
	l.opened.add(l.Home)
	// The caller may drop the privilege to enter the namespace once Open has returned.
	// If a sandbox forbids rtnetlink, only the few calls that need it fail.
	if l.Home.Netdevs(); l.Home.netdevsErr != nil && !platform.IsForbidden(l.Home.netdevsErr) {
		return fmt.Errorf("inventory: %w", l.Home.netdevsErr)
	}
	return nil
}

var errCoreNotLoaded = errs.New(errors.ErrUnsupported, "the kernel has no RDMA support, or ib_core is not loaded")

// OpenHome returns the sockets of the Locator's namespace. A transient Locator opens new
// ones, and adds them to opened.
func (l *Locator) OpenHome(opened *Closers) (*Sockets, error) {
	if l.Home != nil {
		return l.Home, nil
	}
	if !l.System.CoreLoaded() {
		return nil, errCoreNotLoaded
	}
	sockets, err := dial(l.Namespace)
	if err == nil {
		opened.add(sockets)
	}
	return sockets, err
}
