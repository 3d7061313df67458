package locate

import (
	"maps"
	"sync"
	"sync/atomic"

	"github.com/rdmanl/rdmanl/internal/procfs"
)

// mounts keeps the sysfs of each namespace that has devices from one call to the next. Dropping a
// mount waits for an expedited RCU grace period, which interrupts every busy CPU. A sysfs has only a
// passive reference to its namespace, so the namespace still ends, and it pins no module.
type mounts struct {
	lock    sync.Mutex
	byInode map[uint64]*mount
	closed  bool
}

// A mount is closed when all its users have closed it: the listings that read it, and mounts.
type mount struct {
	ownSysfs
	cookie uint64 // of the namespace, since a later one can have the same inode
	users  atomic.Int32
	opened Closers
}

func (m *mount) Close() error {
	if m.users.Add(-1) > 0 {
		return nil
	}
	return m.opened.Close()
}

// get returns the sysfs of a namespace, which stays open at least as long as its sockets.
func (c *mounts) get(sockets *Sockets) ownSysfs {
	inode, cookie := sockets.inode, sockets.Cookie()
	if inode == 0 || cookie == 0 {
		return mountOwnSysfs(sockets.Namespace, &sockets.Closers)
	}
	m := c.use(inode, cookie)
	if m == nil {
		m = &mount{cookie: cookie}
		if m.ownSysfs = mountOwnSysfs(sockets.Namespace, &m.opened); m.err != nil {
			return m.ownSysfs
		}
		m.users.Store(1)
		c.keep(inode, m)
	}
	sockets.add(m)
	return m.ownSysfs
}

func (c *mounts) use(inode, cookie uint64) *mount {
	c.lock.Lock()
	defer c.lock.Unlock()
	m := c.byInode[inode]
	if m == nil || m.cookie != cookie {
		return nil
	}
	m.users.Add(1)
	return m
}

func (c *mounts) keep(inode uint64, m *mount) {
	c.lock.Lock()
	defer c.lock.Unlock()
	if c.closed {
		return
	}
	if old := c.byInode[inode]; old != nil {
		_ = old.Close() // Nothing was written.
	}
	m.users.Add(1)
	c.byInode[inode] = m
}

// keepOnly drops the mounts of all other namespaces.
func (c *mounts) keepOnly(namespaces []procfs.NetNamespace) {
	wanted := make(map[uint64]bool, len(namespaces))
	for _, ns := range namespaces {
		wanted[ns.Inode] = true
	}
	c.lock.Lock()
	defer c.lock.Unlock()
	maps.DeleteFunc(c.byInode, func(inode uint64, m *mount) bool {
		if !wanted[inode] {
			_ = m.Close() // Nothing was written.
		}
		return !wanted[inode]
	})
}

func (c *mounts) Close() error {
	c.lock.Lock()
	c.closed = true
	c.lock.Unlock()
	c.keepOnly(nil)
	return nil
}
