package inventory

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/lazy"
	"github.com/rdmanl/rdmanl/internal/sysfs"
)

// A query holds each way to read the text that [Host.Find] or [Device.Select] was given. One text
// can have several: a GUID in eight bytes is also an IPv6 address, and anything can be a name.
type query struct {
	text  string
	match Match

	device string // empty unless the text can be a device's name and a port's number
	port   uint32
	guid   rdmanl.GUID // zero unless the text can be a GUID
	addr   netip.Addr  // invalid unless the text can be an IP address or a GID
	zone   string
}

func parseQuery(text string, match Match) query {
	q := query{text: text, match: match}
	if match != MatchAny {
		return q
	}
	if i := strings.LastIndexAny(text, ":/"); i >= 0 {
		if port, err := strconv.ParseUint(text[i+1:], 10, 32); err == nil {
			q.device, q.port = text[:i], uint32(port)
		}
	}
	q.guid = parseGUID(text)
	q.addr, q.zone = parseAddress(text)
	return q
}

// guidPattern has a group for the digits of each spelling: that of ibstat and of ibnetdiscover,
// which drops leading zeros; of ibv_devices; of sysfs; and of ip, alone or at the end of
// an IPoIB hardware address.
var guidPattern = lazy.Regexp(strings.ReplaceAll(
	`^(?:0[xX](H{1,16})|(H{16})|((?:H{4}:){3}H{4})|(?:(?:HH:){12})?((?:HH:){7}HH))$`, "H", "[[:xdigit:]]"))

// parseGUID returns zero for any other text. That is also the GUID of every device that has none.
func parseGUID(text string) rdmanl.GUID {
	groups := guidPattern().FindStringSubmatch(text)
	if groups == nil {
		return 0
	}
	guid, _ := strconv.ParseUint(strings.ReplaceAll(strings.Join(groups[1:], ""), ":", ""), 16, 64)
	return rdmanl.GUID(guid)
}

// parseAddress takes an address with or without brackets, a zone and a prefix length.
func parseAddress(text string) (_ netip.Addr, zone string) {
	text, bits, hasBits := strings.Cut(text, "/")
	if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		text = text[1 : len(text)-1]
	}
	text, zone, hasZone := strings.Cut(text, "%")
	addr, err := netip.ParseAddr(text)
	if err == nil && hasBits {
		_, err = netip.ParsePrefix(text + "/" + bits)
	}
	if err != nil || hasZone && zone == "" {
		return netip.Addr{}, ""
	}
	return addr, zone
}

func (q query) canBeBusName() bool {
	return q.match.tries(MatchPCIAddress) && sysfs.IsPCIAddress(q.text) || q.match.tries(MatchSubFunction) && sysfs.IsSubFunction(q.text)
}

func (q query) isBusNameOf(d Device) bool {
	if !q.canBeBusName() || q.match == MatchPCIAddress && d.SubFunction+d.Parent != "" {
		return false
	}
	return d.SubFunction == q.text || d.PCI != nil && sysfs.MatchPCIAddress(d.PCI.Address, q.text)
}

func (q query) isNetdevOf(d Device) bool { return q.text != "" && hasNetdev(d, q.text) }

func hasNetdev(d Device, name string) bool {
	return slices.ContainsFunc(d.Ports, func(p Port) bool { return p.Netdev == name })
}

func (q query) isBondOf(d Device) bool {
	return slices.ContainsFunc(d.Ports, func(p Port) bool { return p.Bond != nil && p.Bond.Name == q.text })
}

// isPortOf is also true if the device has the name and its ports are not known.
func (q query) isPortOf(d Device) bool {
	return q.device != "" && d.Name == q.device &&
		(d.Ports == nil || slices.ContainsFunc(d.Ports, func(p Port) bool { return p.Number == q.port }))
}

func (q query) isNodeGUIDOf(d Device) bool     { return q.guid != 0 && d.NodeGUID == q.guid }
func (q query) isSysImageGUIDOf(d Device) bool { return q.guid != 0 && d.SysImageGUID == q.guid }

// isPortGUIDOf goes by the lower half of GID 0, as ibstat does on any link layer.
func (q query) isPortGUIDOf(d Device) bool {
	return q.guid != 0 && hasGID(d, func(g GID) bool {
		gid := g.Addr.As16()
		return g.Index == 0 && rdmanl.GUID(binary.BigEndian.Uint64(gid[8:])) == q.guid
	})
}

func (q query) isGIDOf(d Device) bool {
	return q.addr.IsValid() && hasGID(d, func(g GID) bool {
		return g.Addr.Unmap() == q.addr.Unmap() && (q.zone == "" || q.zone == g.Netdev)
	})
}

func hasGID(d Device, matches func(GID) bool) bool {
	return slices.ContainsFunc(d.Ports, func(p Port) bool { return slices.ContainsFunc(p.GIDs, matches) })
}
