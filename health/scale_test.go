package health_test

import (
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/health"
	"github.com/rdmanl/rdmanl/internal/test/race"
)

// BenchmarkLikeCards compares Check on 160 cards of one model with Check on 16. Every fourth is down.
func BenchmarkLikeCards(b *testing.B) {
	contestant := func(name string, cards int) race.Contestant {
		h := roceHost(cards)
		for i := 0; i < cards; i += 4 {
			h.port(i).State = rdmanl.PortStateDown
		}
		return race.Contestant{Name: name, Want: cards / 4, Repeats: 1600 / cards, Run: func() (int, error) {
			return len(health.Check(h.Snapshot, nil, nil).Problems), nil
		}}
	}
	race.Run(b, contestant("usual", 16), contestant("large", 160))
}
