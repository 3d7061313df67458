//go:build linux

package netlink

import (
	"testing"

	"github.com/mdlayher/netlink"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/nldev"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/internal/test/race"
	"github.com/rdmanl/rdmanl/rdmatest"
)

func count[T any](all []T, err error) (int, error) { return len(all), err }

// BenchmarkScale lists each kind of object on two devices, of which one has ten times as many.
// The kernel's dump is quadratic, so "own-x" gives the growth of what the library adds to the floor.
func BenchmarkScale(b *testing.B) {
	c := guest.OpenConn(b)
	for _, tt := range []struct {
		kind    rdmatest.Kind
		command netlink.HeaderType
		n       int
		list    func(dev uint32) (int, error)
	}{
		{rdmatest.Contexts, nldev.CmdResCtxGet, 100, func(dev uint32) (int, error) { return count(c.Contexts(rdmanl.ContextReq{DevIndex: dev})) }},
		{rdmatest.PDs, nldev.CmdResPDGet, 500, func(dev uint32) (int, error) { return count(c.PDs(rdmanl.PDReq{DevIndex: dev})) }},
		{rdmatest.CQs, nldev.CmdResCQGet, 500, func(dev uint32) (int, error) { return count(c.CQs(rdmanl.CQReq{DevIndex: dev})) }},
		{rdmatest.MRs, nldev.CmdResMRGet, 500, func(dev uint32) (int, error) { return count(c.MRs(rdmanl.MRReq{DevIndex: dev})) }},
		{rdmatest.SRQs, nldev.CmdResSRQGet, 90, func(dev uint32) (int, error) { return count(c.SRQs(rdmanl.SRQReq{DevIndex: dev})) }},
		{rdmatest.CMIDs, nldev.CmdResCMIDGet, 200, func(dev uint32) (int, error) { return count(c.CMIDs(rdmanl.CMIDReq{DevIndex: dev})) }},
	} {
		b.Run(string(tt.kind), func(b *testing.B) {
			pair := func(suffix string, n int) []race.Contestant {
				dev := rdmatest.New(b)
				own, err := tt.list(dev.Index) // The kernel has a few objects of its own.
				test.Check(b, err)
				dev.Hold(b, tt.kind, n-own)
				return []race.Contestant{
					{Name: "rdmanl" + suffix, Want: n, Run: func() (int, error) { return tt.list(dev.Index) }},
					{Name: "floor" + suffix, Run: floor(b, request(b, nldev.ClientNLDEV<<10|tt.command, netlink.Dump, dev.Index, 0))},
				}
			}
			results := race.Run(b, append(pair("", tt.n), pair("-large", 10*tt.n)...)...)
			b.ReportMetric(float64(results[2].Time-results[3].Time)/float64(results[0].Time-results[1].Time), "own-x")
		})
	}
}
