package verbs

import (
	"fmt"
	"os"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
)

func TestDeviceAttrDecoding(t *testing.T) {
	// In this struct ib_uverbs_ex_query_device_resp, each limit equals its offset.
	reply := fields{8: []byte{1, 2, 3, 4, 5, 6, 7, 8}, 16: []byte{9, 0, 0, 0, 0, 0, 0, 1}, 24: uint64(1 << 60)}
	for offset := 32; offset < 168; offset += 4 {
		reply[offset] = uint32(offset)
	}
	want := DeviceAttr{
		NodeGUID: 0x0102030405060708, SysImageGUID: 0x0900000000000001, MaxMRSize: 1 << 60,
		MaxQP: 52, MaxQPWR: 56, MaxSGE: 64, MaxCQ: 72, MaxCQE: 76, MaxMR: 80, MaxPD: 84, MaxRdAtomic: 88,
		MaxMW: 120, MaxMulticastGroups: 132, MaxAH: 144, MaxSRQ: 156, MaxSRQWR: 160, MaxSRQSGE: 164,
	}
	for flags, features := range map[uint64]struct{ flush, atomicWrite bool }{
		0: {}, 1 << 38: {}, 1 << 39: {}, 3 << 38: {flush: true}, 1 << 40: {atomicWrite: true},
	} {
		want.Flush, want.AtomicWrite = features.flush, features.atomicWrite
		test.Equal(t, fmt.Sprintf("with the flags %#x", flags), buildAs[queryDeviceResp](t, reply, fields{224: flags}).decode(), want)
	}
}

func TestPortAttrDecoding(t *testing.T) {
	resp := buildAs[queryPortResp](t, fields{ // struct ib_uverbs_query_port_resp
		4: uint32(1 << 31), 12: uint32(7), 16: uint32(1024), 26: []byte{4, 5, 2}, 36: uint8(3),
	})
	test.Equal(t, "the port", resp.decode(), PortAttr{
		State: rdmanl.PortStateActive, PhysState: rdmanl.PhysStateDisabled,
		MTU: 512, MaxMTU: 4096, MaxMessage: 1 << 31, GIDTableLen: 1024, QKeyViolations: 7,
	})
}

func TestMTUCodes(t *testing.T) {
	for code, bytes := range []int{0, 256, 512, 1024, 2048, 4096, 0} {
		test.Equal(t, fmt.Sprint("code ", code), mtuBytes(uint8(code)), bytes)
		if bytes > 0 {
			test.Equal(t, fmt.Sprint("the code of ", bytes), test.Must(mtuCode(bytes))(t), uint8(code))
		}
	}
	for _, bytes := range []int{-256, 0, 128, 1500, 8192} {
		test.ErrorIs(t, fmt.Sprint("the code of ", bytes), test.ErrOf(mtuCode(bytes)), os.ErrInvalid)
	}
}
