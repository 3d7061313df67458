package verbs

import (
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
)

func TestCompletionDecoding(t *testing.T) {
	// The offsets are those of struct ib_uverbs_wc.
	const status, opcode, ex, srcQP, flags = 8, 12, 24, 32, 36
	const id, qpn, length = 1<<40 | 1, 0x11, 300
	common := fields{0: uint64(id), 16: uint32(0xbad), 20: uint32(length), ex: []byte{1, 2, 3, 4}, 28: uint32(qpn)}
	for name, tc := range map[string]struct {
		fields fields
		want   Completion
	}{
		"a read":                    {fields{opcode: uint32(2)}, Completion{Op: OpRead, Length: length}},
		"a datagram, with its GRH":  {fields{opcode: uint32(128), srcQP: uint32(0x22), flags: uint32(1)}, Completion{Op: OpRecv, Length: length, SrcQPN: 0x22}},
		"immediate data, received":  {fields{opcode: uint32(128), flags: uint32(2)}, Completion{Op: OpRecv, Length: length, Imm: 0x01020304, HasImm: true}},
		"immediate data of a write": {fields{opcode: uint32(129), flags: uint32(2), ex: uint32(0)}, Completion{Op: OpRecvWriteImm, Length: length, HasImm: true}},
		"immediate data, sent":      {fields{flags: uint32(2)}, Completion{Op: OpSend, Length: length}},
		"an invalidation":           {fields{opcode: uint32(128), flags: uint32(4), ex: uint32(0xcc07)}, Completion{Op: OpRecv, Length: length, InvalidatedKey: 0xcc07}},
		"a failure":                 {fields{status: uint32(10), opcode: uint32(128), srcQP: uint32(0x22), flags: uint32(6)}, Completion{Status: StatusRemoteAccess}},
	} {
		tc.want.ID, tc.want.QPN = id, qpn
		test.Equal(t, name, buildAs[cqe](t, common, tc.fields).decode(), tc.want)
	}
}

func TestUnknownNumbersKeepTheirValue(t *testing.T) {
	got := []string{Op(77).String(), Status(77).Error(), EventType(77).String()}
	test.Equal(t, "the names", got, []string{"operation 77", "status 77", "event 77"})
}
