package rdmatest

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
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

// reaper is the test binary's side.
var reaper struct {
	sync.Mutex
	tried   bool          // to start it
	conn    *net.UnixConn // nil unless it runs; the tests can do without it
	lastID  uint64
	waiting map[uint64]order // until it is started
}

// readyLimit is how long the init functions that come before this package's may take in the reaper.
const readyLimit = 30 * time.Second

// startReaper returns once the reaper has run its init functions, or nil if it fails.
func startReaper() *net.UnixConn {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	ours, theirs := os.NewFile(uintptr(fds[0]), reaperName), os.NewFile(uintptr(fds[1]), reaperName)
	defer ours.Close()
	// In a process group of its own, it survives Ctrl-C.
	cmd := &exec.Cmd{Path: "/proc/self/exe", Args: []string{reaperName}, ExtraFiles: []*os.File{theirs}, SysProcAttr: inProcessGroup(0)}
	err = cmd.Start()
	if theirs.Close(); err != nil {
		return nil
	}
	conn, err := net.FileConn(ours)
	if err == nil {
		_ = conn.SetReadDeadline(time.Now().Add(readyLimit)) // A Unix socket has deadlines.
		if _, err = conn.Read(make([]byte, 1)); err == nil {
			_ = cmd.Process.Release() // or its descriptor would be closed at some later GC
			return conn.(*net.UnixConn)
		}
		conn.Close()
	}
	_, _ = cmd.Process.Kill(), cmd.Wait() // It may have ended.
	return nil
}

// programMark returns an environment variable that makes the reaper kill a program and its children.
var programMark = sync.OnceValue(func() string {
	mark := "RDMATEST_STARTED_BY=" + rand.Text()
	guard(order{Mark: mark}, nil)
	return mark
})

// A reaperMessage gives an order, or withdraws it if Order is nil.
type reaperMessage struct {
	ID    uint64
	Order *order
}

// guard has the reaper carry out an order if this process ends before it calls dismiss.
// ns is the network namespace that the order is about, or nil. The reaper keeps it open,
// so that its inode cannot come to mean another.
//
// Devices alone do not start the reaper, because that runs the test's init functions again.
func guard(o order, ns *os.File) (dismiss func()) {
	reaper.Lock()
	defer reaper.Unlock()
	if reaper.waiting == nil {
		reaper.waiting = make(map[uint64]order)
	}
	reaper.lastID++
	id := reaper.lastID
	o.ns = ns
	reaper.waiting[id] = o
	if !reaper.tried && o.NetdevGroup == 0 {
		// Use a new goroutine, because the caller's thread may be in a namespace that must end.
		started := make(chan *net.UnixConn)
		go func() { started <- startReaper() }()
		reaper.tried, reaper.conn = true, <-started
	}
	if reaper.tried {
		for id, o := range reaper.waiting {
			tellReaper(reaperMessage{id, &o})
		}
		clear(reaper.waiting)
	}
	return func() {
		reaper.Lock()
		defer reaper.Unlock()
		delete(reaper.waiting, id)
		tellReaper(reaperMessage{ID: id})
	}
}

func tellReaper(m reaperMessage) {
	if reaper.conn == nil {
		return
	}
	var rights []byte
	if m.Order != nil && m.Order.ns != nil {
		rights = unix.UnixRights(int(m.Order.ns.Fd()))
	}
	text, _ := json.Marshal(m)
	_ = reaper.conn.SetWriteDeadline(time.Now().Add(waitLimit))
	_, _, _ = reaper.conn.WriteMsgUnix(text, rights, nil) // the tests can do without a reaper
}

// runReaper returns when the test binary has ended and its orders are carried out.
func runReaper() {
	const socket = 3                     // the first of ExtraFiles
	_, _ = unix.Write(socket, []byte{0}) // If the test binary has gone, the read says so.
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
	for _, o := range orders {
		switch {
		case o.Mark != "":
			_ = killProcesses(func(pid int) bool { return strings.Contains(procFile(pid, "environ"), o.Mark) })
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
