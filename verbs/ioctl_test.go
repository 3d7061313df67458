package verbs

import (
	"testing"
	"unsafe"

	"github.com/rdmanl/rdmanl/internal/test"
)

func TestCommandEncoding(t *testing.T) {
	// attr is a hand-built struct ib_uverbs_attr, the ith after the header.
	attr := func(i int, id, length uint16, data any) fields {
		at := 24 + 16*i
		return fields{at: id, at + 2: length, at + 4: uint16(1), at + 8: data} // 1 is UVERBS_ATTR_F_MANDATORY
	}
	address := func(b []byte) uint64 { return uint64(uintptr(unsafe.Pointer(&b[0]))) }
	four, eight, nine, reply := []byte("1234"), []byte("12345678"), []byte("123456789"), make([]byte, 4)

	for name, tc := range map[string]struct {
		buffers buffers
		attrs   []fields // those after the command's number
	}{
		"no buffers":              {},
		"4 bytes go by value":     {buffers{in: four}, []fields{attr(1, 0, 4, four)}},
		"8 bytes go by value":     {buffers{in: eight}, []fields{attr(1, 0, 8, eight)}},
		"9 bytes go by address":   {buffers{in: nine}, []fields{attr(1, 0, 9, address(nine))}},
		"a reply goes by address": {buffers{out: reply}, []fields{attr(1, 1, 4, address(reply))}},
		"all four": {buffers{in: nine, out: reply, driverIn: four, driverOut: eight}, []fields{
			attr(1, 0, 9, address(nine)), attr(2, 1, 4, address(reply)), attr(3, 0x1000, 4, four), attr(4, 0x1001, 8, address(eight)),
		}},
	} {
		call := new(ioctlCall)
		call.setCommand(cmdCreateQP, tc.buffers)
		test.ErrorIs(t, name, call.run(noFile, methodInvokeWrite), errNoFile)

		count := 1 + len(tc.attrs)
		size := 24 + 16*count
		header := fields{0: uint16(size), 6: uint16(count), 16: uint32(14)} // 14 is RDMA_DRIVER_RXE
		test.Equal(t, name, bytesOf(call)[:size], build(t, size, append(tc.attrs, header, attr(0, 2, 8, uint64(24)))...))
	}
}

func TestMethodEncoding(t *testing.T) {
	call := new(ioctlCall)
	test.ErrorIs(t, "the call", call.run(noFile, method{object: 16, id: 3}), errNoFile)
	test.Equal(t, "the header", bytesOf(&call.header), build(t, 24, fields{0: uint16(24), 2: uint16(16), 4: uint16(3), 16: uint32(14)}))
}

// A command that sleeps would stall Go's scheduler if it bypassed it.
func TestOnlyDoorbellAndArmBypassTheScheduler(t *testing.T) {
	var got []command
	for cmd := range cmdDestroySRQ + 1 {
		var call ioctlCall
		if call.setCommand(cmd, buffers{}); call.nonBlocking {
			got = append(got, cmd)
		}
	}
	test.Equal(t, "the non-blocking commands", got, []command{cmdReqNotifyCQ, cmdPostSend})
}
