package inventory

import "slices"

// Select is [Host.Find] for a device that has been read. It reports whether query is the device's
// name, PCI address, sub-function or node GUID, or a port's netdev or bond. With [PartGIDs] it also
// knows a port's GUID, GIDs and RoCE addresses. It takes no system image GUID, because that is
// usually the node GUID of another device on the card.
//
// If query names one port, as "mlx5_0:1" and "mlx5_0/1" do, the result is that of [Device.WithPorts].
// A device whose Ports is nil may have any port. Without a match the result is zero.
func (d Device) Select(query string) (Device, bool) {
	switch q := parseQuery(query, MatchAny); {
	case d.Name == query, q.isBusNameOf(d), q.isNetdevOf(d), q.isBondOf(d):
		return d, true
	case q.isPortOf(d):
		return d.WithPorts(q.port), true
	case q.isNodeGUIDOf(d), q.isPortGUIDOf(d), q.isGIDOf(d):
		return d, true
	}
	return Device{}, false
}

// WithPorts returns d without its other ports, their nodes and their failures. It changes nothing
// that d refers to.
func (d Device) WithPorts(numbers ...uint32) Device {
	isFailure := func(u Unread) bool { return u.Kind != UnreadHidden }
	hadFailure := slices.ContainsFunc(d.Unread, isFailure)
	d.Ports = only(d.Ports, func(p Port) bool { return slices.Contains(numbers, p.Number) })
	d.Nodes = only(d.Nodes, func(n Node) bool { return n.Port == 0 || slices.Contains(numbers, n.Port) })
	d.Unread = only(d.Unread, func(u Unread) bool { return u.Port == nil || slices.Contains(numbers, *u.Port) })
	if hadFailure && !slices.ContainsFunc(d.Unread, isFailure) {
		d.Err = nil
	}
	return d
}

// only returns a new slice, or nil if it keeps nothing.
func only[T any](all []T, keep func(T) bool) (kept []T) {
	for _, v := range all {
		if keep(v) {
			kept = append(kept, v)
		}
	}
	return kept
}
