package rdmanl_test

import (
	"encoding"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/conntest"
)

type textual[T any] interface {
	*T
	fmt.Stringer
	encoding.TextMarshaler
	encoding.TextUnmarshaler
}

// roundTrips checks one name, and that every number survives as text.
func roundTrips[T ~uint8 | ~uint32, P textual[T]](t *testing.T, known T, name string) {
	t.Helper()
	test.Equal(t, "the name", P(&known).String(), name)
	for n := range 400 {
		want := T(n)
		text, err := P(&want).MarshalText()
		test.Check(t, err)
		test.Equal(t, "the text", string(text), P(&want).String())
		for _, spelling := range []string{string(text), strings.ToLower(string(text)), fmt.Sprint(uint32(want))} {
			var got T
			test.Check(t, P(&got).UnmarshalText([]byte(spelling)))
			test.Equal(t, spelling, got, want)
		}
	}
	for _, bad := range []string{"", "nonsense", "-1", " 1", fmt.Sprint(uint64(^T(0)) + 1)} {
		got := known
		conntest.WantError(t, P(&got).UnmarshalText([]byte(bad)), os.ErrInvalid, fmt.Sprintf("%q", bad))
		test.Equal(t, "the value after an error", got, known)
	}
}

func TestEnums(t *testing.T) {
	roundTrips(t, rdmanl.NodeTypeCA, "ca")
	roundTrips(t, rdmanl.PortStateActive, "ACTIVE")
	roundTrips(t, rdmanl.PhysStateLinkUp, "LINK_UP")
	roundTrips(t, rdmanl.QPTypeXRCTarget, "XRC_TGT")
	roundTrips(t, rdmanl.QPStateRTS, "RTS")
	roundTrips(t, rdmanl.MigStateRearm, "REARM")
	roundTrips(t, rdmanl.CMStateListen, "LISTEN")
	roundTrips(t, rdmanl.PortSpaceTCP, "TCP")
	roundTrips(t, rdmanl.PollContextDirect, "DIRECT")
	roundTrips(t, rdmanl.SRQTypeTagMatching, "TM")
	for want, v := range map[string]fmt.Stringer{
		"SMI": rdmanl.DevTypeSMI, "user": rdmanl.NameAssignTypeUser, "NETDEV_ATTACH": rdmanl.EventNetdevAttach,
		"hex": rdmanl.PrintTypeHex, "manual": rdmanl.CounterModeManual, "77": rdmanl.EventType(77),
		"off": rdmanl.CounterMask(0), "type,pid,0x8": rdmanl.CounterMask(11),
	} {
		test.Equal(t, "the name", v.String(), want)
	}
}

func TestGUID(t *testing.T) {
	const want rdmanl.GUID = 0x0002c90300a1b2c3
	text, err := want.MarshalText()
	test.Check(t, err)
	test.Equal(t, "the text", string(text), "0002:c903:00a1:b2c3")
	for _, spelling := range []string{string(text), "0x0002C90300A1B2C3", "00:02:c9:03:00:a1:b2:c3"} {
		var got rdmanl.GUID
		test.Check(t, got.UnmarshalText([]byte(spelling)))
		test.Equal(t, spelling, got, want)
	}
	for _, bad := range []string{"", "2:c903:a1:b2c3", "0002:c903:00a1:b2cg", "0002:c903:00a1:b2c3:0"} {
		got := want
		conntest.WantError(t, got.UnmarshalText([]byte(bad)), os.ErrInvalid, "not 16 hexadecimal digits")
		test.Equal(t, "the value after an error", got, want)
	}
}
