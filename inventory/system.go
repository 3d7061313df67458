package inventory

import (
	"errors"
	"io"
	"os"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/internal/hook"
	"github.com/rdmanl/rdmanl/internal/nlsock"
	"github.com/rdmanl/rdmanl/internal/procfs"
	"github.com/rdmanl/rdmanl/internal/sysfs"
)

// system is all that a Host asks of the operating system, apart from the files
// below Config.SysRoot and Config.ProcRoot.
type system interface {
	// namespace returns the network namespace with that descriptor; 0 is the calling thread's.
	namespace(fd int) (namespace, error)
	// findNamespaces returns the host's network namespaces, as [procfs.NetNamespaces] does.
	findNamespaces(depth procfs.Depth, step stepFunc) ([]procfs.NetNamespace, error)
	// openFound returns nil if the namespace can no longer be reached.
	openFound(procfs.NetNamespace) (_ namespace, path string, _ error)
	// missingCapabilities names those that it takes to find and enter namespaces, and
	// that the calling thread lacks.
	missingCapabilities() []string
	// coreLoaded reports whether dialling RDMA netlink would load no module.
	coreLoaded() bool
	// isSysfs reports whether path is the sysfs of some network namespace, and not a tree
	// of plain files.
	isSysfs(path string) bool
	// threadExists asks the kernel about a thread that netlink has named.
	threadExists(thread uint32) bool
}

// A namespace is a network namespace, which stays alive until it and all that was
// dialled in it are closed.
type namespace interface {
	dialRDMA() (kernel, error)
	dialNetdevs() (netdevs, error)
	listen(nlsock.Broadcast) (nlsock.Listener, error)
	// mountSysfs returns the namespace's own sysfs, which the caller must close.
	mountSysfs() (sysfs.Root, error)
	// isInitial is true if this is known to be the initial network namespace.
	isInitial() bool
	io.Closer
}

// realSystem is the machine that the program runs on.
type realSystem struct{ procRoot string }

func (s realSystem) namespace(fd int) (namespace, error) { return s.open(fd, false) }

func (s realSystem) open(fd int, mountDespiteSeccomp bool) (namespace, error) {
	dialer, err := nlsock.NewDialer(fd)
	if err != nil {
		return nil, hook.OpenError(err)
	}
	return realNamespace{dialer, s.procRoot, mountDespiteSeccomp}, nil
}

func (s realSystem) findNamespaces(depth procfs.Depth, step stepFunc) ([]procfs.NetNamespace, error) {
	return procfs.NetNamespaces(s.procRoot, depth, step)
}

func (s realSystem) openFound(found procfs.NetNamespace) (namespace, string, error) {
	file, err := found.Open()
	if file == nil {
		return nil, "", err
	}
	defer file.Close()
	ns, err := s.open(int(file.Fd()), true)
	return ns, file.Name(), err
}

func (realSystem) missingCapabilities() (missing []string) {
	for _, c := range []procfs.Capability{procfs.CapSysAdmin, procfs.CapSysPtrace} {
		if !c.Held() {
			missing = append(missing, c.Name)
		}
	}
	return missing
}

func (realSystem) isSysfs(path string) bool        { return sysfs.IsSysfs(path) }
func (realSystem) coreLoaded() bool                { return procfs.MayHaveRDMANetlink("/proc") }
func (realSystem) threadExists(thread uint32) bool { return procfs.ThreadExists(thread) }

type realNamespace struct {
	nlsock.Dialer
	procRoot string
	// mountDespiteSeccomp is set for the namespaces that Config.AllNamespaces finds.
	mountDespiteSeccomp bool
}

// A borrowedDialer is one that a Conn uses, and leaves open when it is closed.
type borrowedDialer struct{ nlsock.Dialer }

func (borrowedDialer) Close() error { return nil }

func dialKernel(dialer nlsock.Dialer) (kernel, error) {
	c, err := hook.OpenConn(borrowedDialer{dialer})
	if err != nil {
		return nil, err
	}
	return conn{c.(*rdmanl.Conn)}, nil
}

func (n realNamespace) dialRDMA() (kernel, error)     { return dialKernel(n.Dialer) }
func (n realNamespace) dialNetdevs() (netdevs, error) { return openNetdevs(n.Dialer) }

func (n realNamespace) listen(b nlsock.Broadcast) (nlsock.Listener, error) {
	return nlsock.ListenTo(n.Dialer, b)
}

func (n realNamespace) mountSysfs() (root sysfs.Root, err error) {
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

func (n realNamespace) isInitial() (initial bool) {
	_ = n.Enter(func() error { // A namespace that cannot be entered is not known to be the initial one.
		initial = procfs.InInitialNetwork(n.procRoot)
		return nil
	})
	return initial
}
