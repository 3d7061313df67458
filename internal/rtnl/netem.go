package rtnl

import (
	"math"
	"time"

	"github.com/mdlayher/netlink"
)

// From linux/rtnetlink.h and pkt_sched.h.
const (
	rtmNewQdisc = 36

	tcaKind           = 1
	tcaOptions        = 2
	tcaNetemLatency64 = 10
	tcHandleRoot      = 0xffffffff
)

const (
	netemHandle = 1 << 16 // with the same handle, a later call changes the queue and keeps its packets
	netemLimit  = 1 << 20 // packets in the queue, so many that a delay causes no loss
)

// SetNetem makes a netdev delay each packet that it sends, and lose a fraction of
// them, from 0 to 1. Without the module sch_netem, the error is ENOENT.
func (c *Conn) SetNetem(index uint32, delay time.Duration, loss float64) error {
	latency := netlink.NewAttributeEncoder()
	latency.Int64(tcaNetemLatency64, delay.Nanoseconds())
	attrs, err := latency.Encode()
	if err != nil {
		return err
	}
	header := words(0, index, netemHandle, tcHandleRoot, 0)               // a struct tcmsg
	options := words(0, netemLimit, uint32(loss*math.MaxUint32), 0, 0, 0) // a struct tc_netem_qopt
	_, err = c.do("set netem", rtmNewQdisc, netlink.Create|netlink.Replace, header, func(ae *netlink.AttributeEncoder) {
		ae.String(tcaKind, "netem")
		ae.Bytes(tcaOptions, append(options, attrs...))
	})
	return err
}
