package rdmatest

import (
	"encoding/json"
	"errors"
	"net"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rdmanl/rdmanl/internal/rtnl"
)

// A test binary that is killed, panics or times out runs no clean-up. So it tells another
// process, the reaper, what it would leave behind. The reaper is this executable again,
// and acts when its socket is closed, which happens however the test binary ends.
//
// Pdeathsig could not do this. It removes no netdev, and it fires when the thread that
// started the program ends, which in Go can be any time.
const reaperName = "rdmatest-reaper"

func init() {
	if len(os.Args) == 1 && os.Args[0] == reaperName {
		runReaper()
		os.Exit(0)
	}
}

type reaper struct {
	conn *net.UnixConn
	pid  int // also the process group of the programs from Command
}

// theReaper starts the reaper on first use. If that fails it returns nil, and the tests
// run without one.
var theReaper = sync.OnceValue(func() *reaper {
	// Use a new goroutine, because the caller's thread may be in a namespace that must end.
	started := make(chan *reaper)
	go func() { started <- startReaper() }()
	return <-started
})

func startReaper() *reaper {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	ours, theirs := os.NewFile(uintptr(fds[0]), reaperName), os.NewFile(uintptr(fds[1]), reaperName)
	defer ours.Close()
	defer theirs.Close()
	conn, err := net.FileConn(ours)
	if err != nil {
		return nil
	}
	// In a process group of its own, it survives Ctrl-C.
	cmd := &exec.Cmd{Path: "/proc/self/exe", Args: []string{reaperName}, ExtraFiles: []*os.File{theirs}, SysProcAttr: inProcessGroup(0)}
	if cmd.Start() != nil {
		conn.Close()
		return nil
	}
	defer func() { _ = cmd.Process.Release() }() // or its descriptor would be closed at some later GC
	return &reaper{conn.(*net.UnixConn), cmd.Process.Pid}
}

// inReapersGroup makes the reaper kill a program and its children. It can return nil.
func inReapersGroup() *unix.SysProcAttr {
	if r := theReaper(); r != nil {
		return inProcessGroup(r.pid)
	}
	return nil
}

// A reaperMessage gives an order, or withdraws it if Order is nil.
type reaperMessage struct {
	ID    uint64
	Order *order
}

var lastOrder atomic.Uint64

// guard has the reaper carry out an order if this process ends before it calls dismiss.
// ns is the network namespace that the order is about, or nil. The reaper keeps it open,
// so that its inode cannot come to mean another.
func guard(o order, ns *os.File) (dismiss func()) {
	r, id := theReaper(), lastOrder.Add(1)
	send := func(o *order, rights []byte) {
		if r != nil {
			text, _ := json.Marshal(reaperMessage{id, o})
			_ = r.conn.SetWriteDeadline(time.Now().Add(waitLimit))
			_, _, _ = r.conn.WriteMsgUnix(text, rights, nil) // the tests can do without a reaper
		}
	}
	var rights []byte
	if ns != nil {
		rights = unix.UnixRights(int(ns.Fd()))
	}
	send(&o, rights)
	return func() { send(nil, nil) }
}

// runReaper returns when the test binary has ended and its orders are carried out.
func runReaper() {
	const socket = 3 // the first of ExtraFiles
	orders := map[uint64]*order{}
	for {
		text, control := make([]byte, 256), make([]byte, unix.CmsgSpace(4))
		n, controlLen, _, _, err := unix.Recvmsg(socket, text, control, 0)
		if errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil {
			return
		}
		var m reaperMessage
		if json.Unmarshal(text[:n], &m) != nil { // it is empty at the end
			break
		}
		if m.Order != nil {
			m.Order.ns, orders[m.ID] = receivedFile(control[:controlLen]), m.Order
		} else if o := orders[m.ID]; o != nil {
			o.ns.Close()
			delete(orders, m.ID)
		}
	}
	carryOut(orders)
}

func receivedFile(control []byte) *os.File {
	messages, _ := unix.ParseSocketControlMessage(control)
	for _, m := range messages {
		if fds, _ := unix.ParseUnixRights(&m); len(fds) == 1 {
			return os.NewFile(uintptr(fds[0]), "namespace")
		}
	}
	return nil
}

// carryOut goes on after errors, since nobody is left to tell.
func carryOut(orders map[uint64]*order) {
	_ = killProcesses(inGroup(os.Getpid()))
	for _, o := range orders {
		switch {
		case o.ProcessGroup != 0:
			_ = killProcessGroup(o.ProcessGroup)
		case o.Host && o.ns != nil:
			_ = killProcesses((&host{id: inodeOf(o.ns)}).runs)
		}
	}
	for _, o := range orders {
		if o.NetdevGroup != 0 && o.ns != nil {
			_ = namespace{o.ns}.locked(func() error { return discardGroup(o.ns, o.NetdevGroup) })
		}
	}
}

// discardGroup moves the netdevs to a namespace that then ends, since deleting them
// blocks while another process has a device open.
func discardGroup(home *os.File, group uint32) error {
	netNS := int(home.Fd())
	if inodeOf(home) == namespaceOf(os.Getpid()) {
		netNS = 0 // entering it would need CAP_SYS_ADMIN
	}
	route, err := rtnl.Open(netNS)
	if err != nil {
		return err
	}
	defer route.Close()
	ns, err := newNamespace()
	if err != nil {
		return route.DeleteGroup(group)
	}
	defer ns.Close()
	return route.MoveGroup(group, int(ns.Fd()))
}
