package inventory

// A Match says what [Host.Find] takes its query for. Later releases can add kinds.
type Match uint8

// The kinds of match. All but MatchAny ignore devices that are merely related to the query, such as
// the one below a VLAN, so they suit a program that moves or hands out what it finds.
const (
	// MatchAny, the zero Match, tries every reading of the query, as [Host.Find] describes.
	MatchAny Match = iota
	// MatchName takes the query for the name of a device.
	MatchName
	// MatchPCIAddress finds the devices of a PCI function, without its sub-functions and sub-devices.
	MatchPCIAddress
	// MatchSubFunction finds the device of a sub-function, such as "mlx5_core.sf.4".
	MatchSubFunction
	// MatchNetdev finds the devices that have the interface as a [Port.Netdev], by its name or an
	// alternative name. It does not look below a VLAN, macvlan, bond or bridge, and takes no IPoIB
	// partition or representor.
	MatchNetdev
)

// matchTexts says in errors what each Match looks for.
var matchTexts = map[Match]string{
	MatchAny:         "name, netdev, GUID or address",
	MatchName:        "name",
	MatchPCIAddress:  "PCI address",
	MatchSubFunction: "sub-function",
	MatchNetdev:      "netdev",
}

// WithMatch returns a view of h whose Find makes only that kind of match. If match is none of
// the constants, Find's error matches [os.ErrInvalid]. The view shares all else with h, so
// closing either closes both.
func (h *Host) WithMatch(match Match) *Host {
	view := *h
	view.match = match
	return &view
}

func (m Match) tries(kind Match) bool { return m == MatchAny || m == kind }
