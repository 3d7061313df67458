//go:build linux

package inventory_test

import (
	"iter"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/platform"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake"
)

// These stubs sit between a Host and rdmafake, and give the answers that it cannot.

// objects are built by hand, because rdmafake has no threads, no CM IDs and only RC QPs
// without peers. It also lists in order, and lets nothing happen during a list.
type objects struct {
	contexts []rdmanl.Context
	pds      []rdmanl.PD
	cqs      []rdmanl.CQ
	qps      []rdmanl.QP
	mrs      []rdmanl.MR
	cmIDs    []rdmanl.CMID
	// atEnd, if set, runs after the entries of each list, and its error ends the list.
	// It can play a later pass, which finds nothing new and calls step for each datagram.
	atEnd func(list request, step func() error) error
}

// exitedThread is a thread that netlink names and that no longer exists.
const exitedThread = 999

// hostWithObjects returns a Host over one device, dev0, that has the objects.
func hostWithObjects(t *testing.T, config inventory.Config, o *objects) (*inventory.Host, *rdmafake.Kernel) {
	h, k := fakeHost(t, config, roce(0, "dev0", "eth0"))
	startThreads(k.Device("dev0"))
	o.showTo(h)
	return h, k
}

// startThreads makes the threads of busyProcfs exist.
func startThreads(d *rdmafake.Device) {
	for thread := range busyThreads {
		d.AddOwner(inventory.Owner{PID: thread})
	}
}

// showTo puts the objects in the place of those of each of h's devices. A list that
// the kernel fails still fails.
func (o *objects) showTo(h *inventory.Host) {
	h.WrapConn(func(k platform.Conn, step func() error) platform.Conn { return objectLister{k, o, step} })
}

type objectLister struct {
	platform.Conn
	*objects
	step func() error
}

func replaceList[T any](l objectLister, kind request, list iter.Seq2[T, error], entries []T) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var none T
		for _, err := range list {
			if err != nil {
				yield(none, err)
				return
			}
		}
		for _, entry := range entries {
			if !yield(entry, nil) {
				return
			}
		}
		if l.atEnd != nil {
			if err := l.atEnd(kind, l.step); err != nil {
				yield(none, err)
			}
		}
	}
}

func (l objectLister) ContextsSeq(r rdmanl.ContextReq) iter.Seq2[rdmanl.Context, error] {
	return replaceList(l, listContexts, l.Conn.ContextsSeq(r), l.contexts)
}

func (l objectLister) PDsSeq(r rdmanl.PDReq) iter.Seq2[rdmanl.PD, error] {
	return replaceList(l, listPDs, l.Conn.PDsSeq(r), l.pds)
}

func (l objectLister) CQsSeq(r rdmanl.CQReq) iter.Seq2[rdmanl.CQ, error] {
	return replaceList(l, listCQs, l.Conn.CQsSeq(r), l.cqs)
}

func (l objectLister) QPsSeq(r rdmanl.QPReq) iter.Seq2[rdmanl.QP, error] {
	return replaceList(l, listQPs, l.Conn.QPsSeq(r), l.qps)
}

func (l objectLister) MRsSeq(r rdmanl.MRReq) iter.Seq2[rdmanl.MR, error] {
	return replaceList(l, listMRs, l.Conn.MRsSeq(r), l.mrs)
}

func (l objectLister) CMIDsSeq(r rdmanl.CMIDReq) iter.Seq2[rdmanl.CMID, error] {
	return replaceList(l, listCMIDs, l.Conn.CMIDsSeq(r), l.cmIDs)
}

// listAs makes h's lists of devices show the device that has one name under another. A
// real list has a name twice if that passes to a later device while the list is made.
func listAs(h *inventory.Host, name, shown string) {
	h.WrapConn(func(k platform.Conn, _ func() error) platform.Conn { return misnamer{k, name, shown} })
}

type misnamer struct {
	platform.Conn
	name, shown string
}

func (m misnamer) Devices() ([]rdmanl.Device, error) {
	devices, err := m.Conn.Devices()
	for i := range devices {
		if devices[i].Name == m.name {
			devices[i].Name = m.shown
		}
	}
	return devices, err
}

// detachNetdev makes h see no netdev on the ports that have this one.
func detachNetdev(h *inventory.Host, netdev string) {
	h.WrapConn(func(k platform.Conn, _ func() error) platform.Conn { return detacher{k, netdev} })
}

type detacher struct {
	platform.Conn
	netdev string
}

func (d detacher) Port(r rdmanl.PortReq) (rdmanl.Port, error) {
	port, err := d.Conn.Port(r)
	if port.NdevName == d.netdev {
		port.NdevName, port.NdevIndex = "", 0
	}
	return port, err
}
