package verbs

import (
	"fmt"
	"net/netip"
	"os"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
)

func TestTransitionMasks(t *testing.T) {
	const (
		reset, initial, rtr, rts = rdmanl.QPStateReset, rdmanl.QPStateInit, rdmanl.QPStateRTR, rdmanl.QPStateRTS
		sqd, sqe, failed         = rdmanl.QPStateSQD, rdmanl.QPStateSQE, rdmanl.QPStateErr
	)
	// The masks for RC, UC and UD, worked out by hand from enum ib_qp_attr_mask. From
	// RESET to RTS they are exactly what the kernel's qp_state_table requires.
	allowed := map[[2]rdmanl.QPState][3]qpMask{
		{reset, initial}:   {0x39, 0x39, 0x71},
		{initial, initial}: {0x09, 0x09, 0x41},
		{initial, rtr}:     {0x129181, 0x101181, 0x01},
		{rtr, rts}:         {0x12e01, 0x10001, 0x10001},
		{rts, rts}:         {0x8009, 0x09, 0x41},
		{rts, sqd}:         {0x05, 0x05, 0x05},
		{sqd, sqd}:         {0xe01, 0x01, 0x01},
		{sqd, rts}:         {0x01, 0x01, 0x01},
		{reset, reset}:     {0x01, 0x01, 0x01},
	}
	for _, from := range []rdmanl.QPState{initial, rtr, rts, sqd, sqe, failed} {
		allowed[[2]rdmanl.QPState{from, reset}] = [3]qpMask{1, 1, 1}
		allowed[[2]rdmanl.QPState{from, failed}] = [3]qpMask{1, 1, 1}
	}
	for from := range failed + 1 {
		for to := range failed + 2 { // the last is no state at all
			for i, typ := range []rdmanl.QPType{rdmanl.QPTypeRC, rdmanl.QPTypeUC, rdmanl.QPTypeUD} {
				what := fmt.Sprintf("%v from %v to %v", typ, from, to)
				got, err := transitionMask(typ, from, to)
				if want, ok := allowed[[2]rdmanl.QPState{from, to}]; ok {
					test.ErrorIs(t, what, err, nil)
					test.Equal(t, what, got, want[i])
				} else {
					test.ErrorIs(t, what, err, os.ErrInvalid)
				}
			}
		}
	}
}

// sampleQPAttr has a different value in each field.
func sampleQPAttr() QPAttr {
	return QPAttr{
		State: rdmanl.QPStateRTS, Access: AccessRemoteRead | AccessFlushGlobal, QKey: 0x11111111, MTU: 4096,
		DestQPN: 0x222222, RecvPSN: 0x333333, SendPSN: 0x444444,
		MaxRdAtomic: 16, MaxDestRdAtomic: 128, MinRNRTimer: 12, Timeout: 18, Retry: 6, RNRRetry: 7,
	}
}

func TestQPAttrEncoding(t *testing.T) {
	const mask = maskState | maskAccess | maskPathMTU
	cmd := test.Must(newHandBuilt(t).ctx.encodeQPAttr(sampleQPAttr(), mask))(t)
	test.Equal(t, "the ib_uverbs_modify_qp", bytesOf(&cmd), build(t, 112, fields{
		68: uint32(mask), 72: uint32(0x11111111), 76: uint32(0x333333), 80: uint32(0x444444), 84: uint32(0x222222), 88: uint32(0x104),
		96: uint8(3), 98: uint8(5), 100: []byte{1, 16, 128, 12, 1, 18, 6, 7},
	}))
}

func TestQPAttrDecoding(t *testing.T) {
	want := sampleQPAttr()
	want.Route = Route{Dst: netip.MustParseAddr("192.0.2.9"), FlowLabel: 0x12345, HopLimit: 63, TrafficClass: 8}
	resp := buildAs[queryQPResp](t, fields{ // struct ib_uverbs_query_qp_resp
		10: []byte{0xff, 0xff, 192, 0, 2, 9}, 16: uint32(0x12345), 24: []byte{2, 63, 8},
		84: uint32(0x11111111), 88: uint32(0x333333), 92: uint32(0x444444), 96: uint32(0x222222), 100: uint32(0x104),
		108: uint8(3), 110: uint8(5), 113: []byte{16, 128, 12, 1, 18, 6, 7},
	})
	test.Equal(t, "the attributes", resp.decode(), want, Shallow)
	test.Equal(t, "those of a new QP", new(queryQPResp).decode(), QPAttr{}, Shallow)
}

func TestQPAttrIsCheckedOnlyWhereItApplies(t *testing.T) {
	c := newHandBuilt(t).ctx
	for name, tc := range map[string]struct {
		mask      qpMask
		good, bad QPAttr
	}{
		"no DestQPN":      {maskDestQPN, QPAttr{DestQPN: 1}, QPAttr{}},
		"a long DestQPN":  {maskDestQPN, QPAttr{DestQPN: 1<<24 - 1}, QPAttr{DestQPN: 1 << 24}},
		"MaxDestRdAtomic": {maskMaxDestRdAtomic, QPAttr{MaxDestRdAtomic: 128}, QPAttr{MaxDestRdAtomic: 129}},
		"MaxRdAtomic":     {maskMaxRdAtomic, QPAttr{MaxRdAtomic: 128}, QPAttr{MaxRdAtomic: 129}},
		"MinRNRTimer":     {maskMinRNRTimer, QPAttr{MinRNRTimer: 31}, QPAttr{MinRNRTimer: 32}},
		"Timeout":         {maskTimeout, QPAttr{Timeout: 31}, QPAttr{Timeout: 32}},
		"Retry":           {maskRetry, QPAttr{Retry: 7}, QPAttr{Retry: 8}},
		"RNRRetry":        {maskRNRRetry, QPAttr{RNRRetry: 7}, QPAttr{RNRRetry: 8}},
		"Access":          {maskAccess, QPAttr{Access: AccessRemoteWrite}, QPAttr{Access: 1 << 6}},
		"MTU":             {maskPathMTU, QPAttr{MTU: 256}, QPAttr{MTU: 1000}},
	} {
		test.ErrorIs(t, name+", in range", test.ErrOf(c.encodeQPAttr(tc.good, tc.mask)), nil)
		test.ErrorIs(t, name+", out of range", test.ErrOf(c.encodeQPAttr(tc.bad, tc.mask)), os.ErrInvalid)
		test.ErrorIs(t, name+", not in the mask", test.ErrOf(c.encodeQPAttr(tc.bad, maskState)), nil)
	}
}
