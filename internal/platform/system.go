// Package platform is all that an inventory.Host asks of the operating system. Package
// rdmafake implements the same interfaces.
package platform

import (
	"cmp"
	"errors"
	"io"
	"os"
	"syscall"

	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/internal/hook"
	"github.com/rdmanl/rdmanl/internal/netdev"
	"github.com/rdmanl/rdmanl/internal/nlsock"
	"github.com/rdmanl/rdmanl/internal/procfs"
	"github.com/rdmanl/rdmanl/internal/sysfs"
)

// A System is a host, apart from the files below its sysfs and procfs.
type System interface {
	// Roots returns where sysfs and procfs are, unless a Config says otherwise.
	Roots() (sys, proc string)
	// Namespace returns the network namespace with that descriptor; 0 is the calling thread's.
	Namespace(fd int) (Namespace, error)
	// FindNamespaces returns the host's network namespaces, as [procfs.NetNamespaces] does.
	FindNamespaces(depth procfs.Depth, step func() error) ([]procfs.NetNamespace, error)
	// OpenFound returns nil if the namespace can no longer be reached.
	OpenFound(procfs.NetNamespace) (_ Namespace, path string, _ error)
	// MissingCapabilities names the capabilities that finding and entering namespaces needs
	// and the calling thread lacks, or is nil.
	MissingCapabilities() []string
	// CoreLoaded reports whether dialling RDMA netlink would load no module.
	CoreLoaded() bool
	// IsSysfs reports whether path is the sysfs of some network namespace, and not a tree
	// of plain files.
	IsSysfs(path string) bool
	// ThreadExists asks the kernel about a thread that netlink has named.
	ThreadExists(thread uint32) bool
	// HasNode reports whether path is a character device with those numbers.
	HasNode(path string, major, minor uint32) (bool, error)
}

// A Namespace is a network namespace, which stays alive until it and all that was
// dialled in it are closed.
type Namespace interface {
	DialRDMA() (Conn, error)
	DialNetdevs() (netdev.Reader, error)
	Listen(nlsock.Broadcast) (nlsock.Listener, error)
	// MountSysfs returns the namespace's own sysfs, which the caller must close.
	MountSysfs() (sysfs.Root, error)
	// IsInitial is true if this is known to be the initial network namespace.
	IsInitial() bool
	// Cookie returns a number that, unlike the inode, no later namespace gets. It is 0 if it
	// is not known, as before Linux 5.14.
	Cookie() uint64
	// Enter runs f on a thread that is inside the namespace.
	Enter(f func() error) error
	io.Closer
}

// Set makes a Host that is opened with config, or with any copy of it, ask system in place
// of the operating system. Importing package inventory sets it. config is an
// *inventory.Config, a type that this package cannot name without an import cycle.
var Set func(config any, system System)

// DefaultSysRoot is where sysfs usually is.
const DefaultSysRoot = "/sys"

// Real returns the machine that the program runs on. An empty procRoot means /proc.
func Real(procRoot string) System { return realSystem{cmp.Or(procRoot, "/proc")} }

type realSystem struct{ procRoot string }

func (s realSystem) Roots() (sys, proc string) { return DefaultSysRoot, s.procRoot }

func (s realSystem) Namespace(fd int) (Namespace, error) { return s.open(fd, false) }

func (s realSystem) open(fd int, mountDespiteSeccomp bool) (Namespace, error) {
	dialer, err := nlsock.NewDialer(fd)
	if err != nil {
		return nil, hook.OpenError(err)
	}
	return realNamespace{dialer, s.procRoot, mountDespiteSeccomp}, nil
}

func (s realSystem) FindNamespaces(depth procfs.Depth, step func() error) ([]procfs.NetNamespace, error) {
	return procfs.NetNamespaces(s.procRoot, depth, step)
}

func (s realSystem) OpenFound(found procfs.NetNamespace) (Namespace, string, error) {
	file, err := found.Open()
	if file == nil {
		return nil, "", err
	}
	defer file.Close()
	ns, err := s.open(int(file.Fd()), true)
	return ns, file.Name(), err
}

func (realSystem) MissingCapabilities() (missing []string) {
	for _, c := range []procfs.Capability{procfs.CapSysAdmin, procfs.CapSysPtrace} {
		if !c.Held() {
			missing = append(missing, c.Name)
		}
	}
	return missing
}

func (realSystem) IsSysfs(path string) bool        { return sysfs.IsSysfs(path) }
func (realSystem) CoreLoaded() bool                { return procfs.MayHaveRDMANetlink("/proc") }
func (realSystem) ThreadExists(thread uint32) bool { return procfs.ThreadExists(thread) }

type realNamespace struct {
	nlsock.Dialer
	procRoot string
	// mountDespiteSeccomp is set for the namespaces that Config.AllNamespaces finds.
	mountDespiteSeccomp bool
}

func (n realNamespace) DialRDMA() (Conn, error)             { return DialConn(n.Dialer) }
func (n realNamespace) DialNetdevs() (netdev.Reader, error) { return netdev.Open(n.Dialer) }

func (n realNamespace) Listen(b nlsock.Broadcast) (nlsock.Listener, error) {
	return nlsock.ListenTo(n.Dialer, b)
}

func (n realNamespace) MountSysfs() (root sysfs.Root, err error) {
	if !procfs.CapSysAdmin.Held() {
		return root, errs.New(os.ErrPermission, "mounting it needs CAP_SYS_ADMIN")
	}
	// systemd's filters kill a process that calls fsopen. Only a caller that has asked
	// for all namespaces has been told to allow that call.
	if !n.mountDespiteSeccomp && procfs.HasSeccompFilter() {
		return root, errs.New(os.ErrPermission, "this process has a seccomp filter, which might kill it for trying (name a sysfs of that namespace, such as /proc/PID/root/sys)")
	}
	err = n.Enter(func() (err error) {
		root, err = sysfs.Mount()
		return err
	})
	if errors.Is(err, os.ErrPermission) {
		err = errs.New(err, "%v (mounting it needs CAP_SYS_ADMIN, and seccomp, AppArmor or SELinux can forbid it)", err)
	}
	return root, err
}

func (n realNamespace) IsInitial() (initial bool) {
	_ = n.Enter(func() error { // A namespace that cannot be entered is not known to be the initial one.
		initial = procfs.InInitialNetwork(n.procRoot)
		return nil
	})
	return initial
}

// IsForbidden reports whether err is how a sandbox refuses a socket.
func IsForbidden(err error) bool {
	return errors.Is(err, os.ErrPermission) || errors.Is(err, syscall.EAFNOSUPPORT) || errors.Is(err, syscall.EPROTONOSUPPORT)
}
