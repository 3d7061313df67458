package opened

import "sync"

// A Netdev is where an RDMA device receives its packets. The kernel does not say
// which network namespace that is in, so rdmatest records it for the devices that
// rdmatest.NewPair makes.
type Netdev struct {
	Index uint32
	// Enter runs f on a thread in the netdev's namespace.
	Enter func(f func() error) error
}

var netdevs sync.Map // from a device's index to its *Netdev

// SetNetdev records a device's netdev, or forgets it if netdev is nil.
func SetNetdev(device uint32, netdev *Netdev) {
	if netdev == nil {
		netdevs.Delete(device)
		return
	}
	netdevs.Store(device, netdev)
}

// WithNetdev calls f with the index of the device's recorded netdev, in that
// netdev's namespace. If none is recorded, it calls f with index.
func WithNetdev(device, index uint32, f func(index uint32) error) error {
	recorded, _ := netdevs.Load(device)
	if netdev, ok := recorded.(*Netdev); ok {
		return netdev.Enter(func() error { return f(netdev.Index) })
	}
	return f(index)
}
