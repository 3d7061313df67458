package verbs

import (
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
)

// Offsets in struct rxe_send_wqe.
const (
	atOpcode = 12
	atFlags  = 16
	atEx     = 20
	atWR     = 24 // the union of each kind's arguments
	atIOVA   = 152
	atDMA    = 184
	atData   = 208
)

// dmaFields is a hand-built struct rxe_dma_info, and the SGEs behind it. Each SGE
// is an offset and a length in a hand-built MR.
func dmaFields(at int, length uint32, sges ...[2]uint32) fields {
	f := fields{at: length, at + 4: length, at + 12: uint32(len(sges))}
	for i, sge := range sges {
		start := at + 24 + 16*i
		f[start], f[start+8], f[start+12] = mrAddr+uint64(sge[0]), sge[1], uint32(mrLKey)
	}
	return f
}

func TestSendWQEEncoding(t *testing.T) {
	const id, addr, rkey, mwKey = uint64(0x0102030405060708), uint64(0x1122334455667788), uint32(0xbb01), uint32(0xcc07)
	h := newHandBuilt(t)
	mr, mw, ah, remote := h.newMR(AccessLocalWrite|AccessBind), h.newMW(MWType2, mwKey), h.newAH(), Remote{addr, rkey}
	rc, ud := h.newQP(rdmanl.QPTypeRC), h.newQP(rdmanl.QPTypeUD)
	rdma := fields{atWR: addr, atWR + 8: rkey, atIOVA: addr}
	imm := fields{atEx: []byte{0xa, 0xb, 0xc, 0xd}}
	atomic := func(compareAdd, swap uint64) fields {
		return fields{atWR: addr, atWR + 8: compareAdd, atWR + 16: swap, atWR + 24: rkey, atIOVA: addr}
	}
	flush := func(length uint32, placement, level uint8) fields {
		return fields{atWR: addr, atWR + 8: length, atWR + 12: rkey, atWR + 16: placement, atWR + 17: level, atIOVA: addr}
	}
	word := dmaFields(atDMA, 8, [2]uint32{16, 8})

	for _, tc := range []struct {
		name   string
		batch  Batch
		opcode uint32
		want   []fields // beside the ID, the opcode and IB_SEND_SIGNALED
	}{
		{"an empty send", rc.Start().Send(id), 2, nil},
		{"SGEs", rc.Start().Send(id).SGE(mr.SGE(1, 2), mr.SGE(mrSize, 0)).SGE(mr.SGE(30, 40)), 2,
			[]fields{dmaFields(atDMA, 42, [2]uint32{1, 2}, [2]uint32{mrSize, 0}, [2]uint32{30, 40})}},
		{"inline data", rc.Start().Send(id).Inline([]byte("ab"), nil).Inline([]byte("c")), 2,
			[]fields{{atFlags: uint32(2 | 8), atData: []byte("abc")}, dmaFields(atDMA, 3)}},
		{"Unsignaled", rc.Start().Send(id).Unsignaled(), 2, []fields{{atFlags: uint32(0)}}},
		{"Fence", rc.Start().Send(id).Fence(), 2, []fields{{atFlags: uint32(2 | 1)}}},
		{"Solicited", rc.Start().Send(id).Solicited(), 2, []fields{{atFlags: uint32(2 | 4)}}},
		{"SendImm", rc.Start().SendImm(id, 0x0a0b0c0d), 3, []fields{imm}},
		{"SendInvalidate", rc.Start().SendInvalidate(id, rkey), 9, []fields{{atEx: rkey}}},
		{"Write", rc.Start().Write(id, remote).SGE(mr.SGE(16, 8)), 0, []fields{rdma, word}},
		{"WriteImm", rc.Start().WriteImm(id, remote, 0x0a0b0c0d), 1, []fields{rdma, imm}},
		{"Read", rc.Start().Read(id, remote).SGE(mr.SGE(16, 8)), 4, []fields{rdma, word}},
		{"CompareSwap", rc.Start().CompareSwap(id, remote, 5, 1<<40).SGE(mr.SGE(16, 8)), 5, []fields{atomic(5, 1<<40), word}},
		{"FetchAdd", rc.Start().FetchAdd(id, remote, 9).SGE(mr.SGE(16, 8)), 6, []fields{atomic(9, 0), word}},
		{"AtomicWrite", rc.Start().AtomicWrite(id, remote, 1<<50|3), 15, []fields{rdma, dmaFields(atDMA, 8), {atData: uint64(1<<50 | 3)}}},
		{"Flush", rc.Start().Flush(id, remote, 77, AccessFlushGlobal), 14, []fields{flush(77, 1, 0), dmaFields(atDMA, 77)}},
		{"FlushMR", rc.Start().FlushMR(id, remote, AccessFlushPersistent), 14, []fields{flush(0, 2, 1)}},
		{"Bind", rc.Start().Bind(id, mw, mr.SGE(8, 100), AccessRemoteRead), 8, []fields{{
			atWR: uint64(mrAddr + 8), atWR + 8: uint64(100), atWR + 16: uint32(mrLKey), atWR + 20: mwKey, atWR + 24: mwKey + 1, atWR + 28: uint32(4),
		}}},
		{"LocalInvalidate, after that Bind", rc.Start().LocalInvalidate(id, mw), 7, []fields{{atEx: mwKey + 1}}},
		{"a datagram", ud.Start().Send(id).To(ah, 0xabcdef, 0x1234), 2,
			[]fields{{atWR: uint32(0xabcdef), atWR + 4: uint32(0x1234), atWR + 12: uint32(ahNumber)}}},
	} {
		// The kernel leaves its own state in a used WQE, and all of it must go.
		ring := &tc.batch.buffer.qp.send.ring
		slot := ring.freeSlot(0)
		clear(slot)
		copy(slot, slices.Repeat([]byte{0xff}, atData))

		h.post(tc.batch)
		common := fields{0: id, atOpcode: tc.opcode, atFlags: uint32(2)}
		test.Equal(t, tc.name, slot, build(t, len(slot), append([]fields{common}, tc.want...)...))
		ring.consume()
	}
}

func TestRequestsOfEachQPType(t *testing.T) {
	h := newHandBuilt(t)
	mr, ah := h.newMR(AccessLocalWrite|AccessBind), h.newAH()
	word := mr.SGE(0, 8)
	for name, tc := range map[string]struct {
		add    func(Batch) Batch
		uc, ud bool
	}{
		"Send":           {func(b Batch) Batch { return b.Send(0) }, true, true},
		"SendImm":        {func(b Batch) Batch { return b.SendImm(0, 0) }, true, true},
		"Write":          {func(b Batch) Batch { return b.Write(0, Remote{}) }, true, false},
		"WriteImm":       {func(b Batch) Batch { return b.WriteImm(0, Remote{}, 0) }, true, false},
		"Bind":           {func(b Batch) Batch { return b.Bind(0, h.newMW(MWType1, 0x100), word, 0) }, true, false},
		"SendInvalidate": {add: func(b Batch) Batch { return b.SendInvalidate(0, 0x900) }},
		"Read":           {add: func(b Batch) Batch { return b.Read(0, Remote{}) }},
		"CompareSwap":    {add: func(b Batch) Batch { return b.CompareSwap(0, Remote{}, 0, 0).SGE(word) }},
		"FetchAdd":       {add: func(b Batch) Batch { return b.FetchAdd(0, Remote{}, 0).SGE(word) }},
		"AtomicWrite":    {add: func(b Batch) Batch { return b.AtomicWrite(0, Remote{}, 0) }},
		"Flush":          {add: func(b Batch) Batch { return b.FlushMR(0, Remote{}, AccessFlushGlobal) }},
		"LocalInvalidate": {add: func(b Batch) Batch {
			mw := h.newMW(MWType2, 0x200)
			return b.Bind(0, mw, word, 0).LocalInvalidate(0, mw)
		}},
	} {
		want := map[bool]error{true: errNoFile, false: os.ErrInvalid}
		test.ErrorIs(t, name+" on RC", tc.add(h.newQP(rdmanl.QPTypeRC).Start()).Complete(), errNoFile)
		test.ErrorIs(t, name+" on UC", tc.add(h.newQP(rdmanl.QPTypeUC).Start()).Complete(), want[tc.uc])
		test.ErrorIs(t, name+" on UD", tc.add(h.newQP(rdmanl.QPTypeUD).Start()).To(ah, 1, 1).Complete(), want[tc.ud])
	}
}

// Each batch is two valid sends, and then whatever the case adds.
func TestInvalidRequestsPostNothing(t *testing.T) {
	h := newHandBuilt(t)
	qp, mr, readOnly := h.newQP(rdmanl.QPTypeRC), h.newMR(AccessLocalWrite), h.newMR(0)
	otherPD, otherContext, closedMR := h.newMR(0), newHandBuilt(t).newMR(0), markClosed(h.newMR(0))
	otherPD.pd = h.newPD()
	at, one := Remote{Addr: 64}, mr.SGE(0, 1)

	for want, cases := range map[error]map[string]func(Batch) Batch{
		os.ErrInvalid: {
			"past the end":             func(b Batch) Batch { return b.SGE(mr.SGE(mrSize-1, 2)) },
			"starts outside":           func(b Batch) Batch { return b.SGE(mr.SGE(mrSize+1, 0)) },
			"negative offset":          func(b Batch) Batch { return b.SGE(mr.SGE(-1, 1)) },
			"negative length":          func(b Batch) Batch { return b.SGE(mr.SGE(1, -1), one) },
			"wrapping range":           func(b Batch) Batch { return b.SGE(mr.SGE(math.MaxInt, math.MaxInt)) },
			"nil MR":                   func(b Batch) Batch { return b.SGE(SGE{Length: 1}) },
			"unregistered MR":          func(b Batch) Batch { return b.SGE(new(MR).SGE(0, 0)) },
			"other PD":                 func(b Batch) Batch { return b.SGE(otherPD.SGE(0, 1)) },
			"other context":            func(b Batch) Batch { return b.SGE(otherContext.SGE(0, 1)) },
			"too many SGEs":            func(b Batch) Batch { return b.SGE(one, one, one, one, one) },
			"too much inline":          func(b Batch) Batch { return b.Inline(make([]byte, defaultInline+1)) },
			"inline and SGE":           func(b Batch) Batch { return b.Inline([]byte{1}).SGE(one) },
			"address on RC":            func(b Batch) Batch { return b.To(nil, 1, 1) },
			"inline read":              func(b Batch) Batch { return b.Read(0, at).Inline([]byte{1}) },
			"read-only target":         func(b Batch) Batch { return b.Read(0, at).SGE(readOnly.SGE(0, 1)) },
			"short atomic":             func(b Batch) Batch { return b.FetchAdd(0, at, 1).SGE(one) },
			"long atomic":              func(b Batch) Batch { return b.FetchAdd(0, at, 1).SGE(mr.SGE(0, 9)) },
			"misaligned atomic":        func(b Batch) Batch { return b.CompareSwap(0, at.Add(4), 0, 0).SGE(mr.SGE(0, 8)) },
			"misaligned atomic write":  func(b Batch) Batch { return b.AtomicWrite(0, at.Add(4), 0) },
			"atomic write's SGE":       func(b Batch) Batch { return b.AtomicWrite(0, at, 0).SGE(one) },
			"flush with no placement":  func(b Batch) Batch { return b.Flush(0, at, 8, 0) },
			"flush with another right": func(b Batch) Batch { return b.Flush(0, at, 8, AccessFlushGlobal|AccessBind) },
			"negative flush":           func(b Batch) Batch { return b.Flush(0, at, -1, AccessFlushGlobal) },
			"nil window":               func(b Batch) Batch { return b.Bind(0, nil, one, 0) },
		},
		os.ErrClosed: {"closed MR": func(b Batch) Batch { return b.SGE(closedMR.SGE(0, 1)) }},
	} {
		for name, add := range cases {
			test.ErrorIs(t, name, add(qp.Start().Send(0).Send(0)).Complete(), want)
			test.Equal(t, "what is posted after "+name, takeIDs(&qp.send), nil)
		}
	}
	test.Equal(t, "the statistics", test.Must(qp.Stats())(t), QPStats{})

	// These are just within the limits.
	h.post(qp.Start().Send(0).SGE(one, one, one, mr.SGE(mrSize-1, 1)).Send(0).Inline(make([]byte, defaultInline)).Send(0).SGE(readOnly.SGE(0, mrSize)))
}

func TestDatagramChecks(t *testing.T) {
	h := newHandBuilt(t)
	qp, mr, ah, otherPD := h.newQP(rdmanl.QPTypeUD), h.newMR(0), h.newAH(), h.newAH()
	otherPD.pd = h.newPD()
	h.post(qp.Start().Send(0).SGE(mr.SGE(0, udMTU)).To(ah, MulticastQPN, 0))
	for name, batch := range map[string]Batch{
		"no destination":   qp.Start().Send(0),
		"a nil AH":         qp.Start().Send(0).To(nil, 1, 0),
		"another PD's AH":  qp.Start().Send(0).To(otherPD, 1, 0),
		"a QPN of 25 bits": qp.Start().Send(0).To(ah, 1<<24, 0),
		"over the MTU":     qp.Start().Send(0).SGE(mr.SGE(0, udMTU+1)).To(ah, 1, 0),
	} {
		test.ErrorIs(t, name, batch.Complete(), os.ErrInvalid)
	}
	test.ErrorIs(t, "a closed AH", qp.Start().Send(0).To(markClosed(ah), 1, 0).Complete(), os.ErrClosed)
}

func TestOperationsThatTheKernelLacks(t *testing.T) {
	h := newHandBuilt(t)
	qp := h.newQP(rdmanl.QPTypeRC)
	h.ctx.limits.AtomicWrite = false
	test.ErrorIs(t, "AtomicWrite", qp.Start().AtomicWrite(0, Remote{}, 0).Complete(), errors.ErrUnsupported)
	h.ctx.limits.AtomicWrite, h.ctx.limits.Flush = true, false
	test.ErrorIs(t, "Flush", qp.Start().FlushMR(0, Remote{}, AccessFlushGlobal).Complete(), errors.ErrUnsupported)
	test.ErrorIs(t, "a region for flushes", test.ErrOf(h.pd.RegisterMR(make([]byte, 1), AccessFlushGlobal)), errors.ErrUnsupported)
}

func TestPostingInEachState(t *testing.T) {
	h := newHandBuilt(t)
	for state, want := range map[rdmanl.QPState]struct{ send, recv error }{
		rdmanl.QPStateReset: {os.ErrInvalid, os.ErrInvalid},
		rdmanl.QPStateInit:  {os.ErrInvalid, nil},
		rdmanl.QPStateRTR:   {os.ErrInvalid, nil},
		rdmanl.QPStateRTS:   {errNoFile, nil},
		rdmanl.QPStateSQD:   {errNoFile, nil},
		rdmanl.QPStateErr:   {errNoFile, nil},
	} {
		qp := h.newQP(rdmanl.QPTypeRC)
		qp.state = state
		test.ErrorIs(t, fmt.Sprint("a send in ", state), qp.PostSend(0), want.send)
		test.ErrorIs(t, fmt.Sprint("a receive in ", state), qp.PostRecv(0), want.recv)
	}
}
