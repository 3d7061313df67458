package inventory

import (
	"cmp"
	"encoding/json"
	"slices"
)

// A Usability says whether a program in the device's network namespace can use a [GID].
// In JSON it is true, false or absent. It is no pointer, so that GIDs compare with ==.
type Usability uint8

// The usabilities.
const (
	// UsabilityUnknown is for an entry that may be this namespace's or another's: rtnetlink or
	// the port gave no answer, another namespace has the same address on an interface of the same
	// name, or [Host.Find] could not tell whether the interface is on this device.
	UsabilityUnknown Usability = iota
	// Usable means that the port is not down and, on RoCE, that the entry's address is on an
	// interface of this namespace that is up. It does not say that a peer can be reached.
	Usable
	// Unusable is for the entries of a port that is down, those of other namespaces, and the
	// default GID, which is made from the MAC, if the interface does not have that address.
	Unusable
)

func usableIf(usable bool) Usability {
	if usable {
		return Usable
	}
	return Unusable
}

// String returns "yes", "no" or "unknown".
func (u Usability) String() string {
	return cmp.Or(map[Usability]string{Usable: "yes", Unusable: "no"}[u], "unknown")
}

// MarshalJSON writes true, false or null.
func (u Usability) MarshalJSON() ([]byte, error) {
	return []byte(cmp.Or(map[Usability]string{Usable: "true", Unusable: "false"}[u], "null")), nil
}

// UnmarshalJSON reads what MarshalJSON writes.
func (u *Usability) UnmarshalJSON(data []byte) error {
	var usable *bool
	err := json.Unmarshal(data, &usable)
	if usable != nil && err == nil {
		*u = usableIf(*usable)
	}
	return err
}

// UsableGIDs returns a copy of the entries that are known to be [Usable], best first: RoCE v2
// before other types, then IPv4 before IPv6, then link-local addresses last, then by index.
// It returns nil if there are none, and then an entry of [UsabilityUnknown] may still work.
func UsableGIDs(gids []GID) (usable []GID) {
	for _, g := range gids {
		if g.Usable == Usable {
			usable = append(usable, g)
		}
	}
	slices.SortFunc(usable, func(a, b GID) int {
		return cmp.Or(cmp.Compare(a.rank(), b.rank()), cmp.Compare(a.Index, b.Index))
	})
	return usable
}

// rank is lower for a better GID.
func (g GID) rank() (rank int) {
	addr := g.Addr.Unmap()
	for _, worse := range []bool{g.Type != GIDTypeRoCEv2, !addr.Is4(), addr.IsLinkLocalUnicast()} {
		if rank *= 2; worse {
			rank++
		}
	}
	return rank
}
