package netdev

import (
	"cmp"
	"math"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Describe returns the details of the interface with an index, or none if it has gone. It calls
// step before each request, and stops if that fails.
func (c *Conn) Describe(index uint32, step func() error) (d Details, _ error) {
	l, err := c.link(id{ownNamespace, index})
	if l == nil {
		return d, err
	}
	if d.Speed, err = c.speed(index); err != nil {
		return d, err
	}
	d.Settings, d.CarrierUps = &l.settings, l.carrierUps
	d.PhysPortName, d.Uplink = l.physPortName, uplinkPattern().MatchString(l.physPortName)
	if representorPattern().MatchString(l.physPortName) {
		d.Representor = l.physPortName
	}
	above := l.bonded
	for depth := 0; l != nil && !isBond(l.kind); depth++ {
		next := l.lower
		if above {
			next = l.master
		}
		if err := step(); err != nil || next.index == 0 || next.namespace != ownNamespace || above && depth > 0 {
			return d, err
		}
		if l, err = c.link(next); err != nil {
			return d, err
		}
	}
	if l == nil {
		return d, nil
	}
	members, err := c.members(l.id)
	if err = cmp.Or(err, step()); err != nil {
		return d, err
	}
	d.Bond = &BondDetails{Name: l.Name, Settings: l.settings, Above: above}
	for _, m := range members {
		d.Bond.Members = append(d.Bond.Members, Member{m.Name, m.up && l.up})
	}
	slices.SortFunc(d.Bond.Members, func(a, b Member) int { return cmp.Compare(a.Name, b.Name) })
	if d.Bond.Speed = d.Speed; l.up {
		d.Bond.Speed, err = c.speed(l.id.index)
	}
	return d, err
}

// speed returns 0 if the interface has none.
func (c *Conn) speed(index uint32) (uint64, error) {
	return withName(c, index, func(name string) (uint64, error) {
		// This is struct ethtool_cmd, which has the speed in two halves.
		request := struct {
			cmd       uint32
			_         [8]byte
			speedLow  uint16
			_         [14]byte
			speedHigh uint16
			_         [14]byte
		}{cmd: unix.ETHTOOL_GSET}
		err := c.ethtool(name, unsafe.Pointer(&request))
		if megabits := uint32(request.speedHigh)<<16 | uint32(request.speedLow); megabits != math.MaxUint32 { // SPEED_UNKNOWN
			return uint64(megabits) * 1e6, err
		}
		return 0, err
	})
}
