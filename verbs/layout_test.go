package verbs

import (
	"errors"
	"math/rand/v2"
	"net/netip"
	"os"
	"slices"
	"testing"
	"unsafe"
)

// These tests need no RDMA. Their rings and GID tables are built by hand.

// The sizes are what a C compiler gives for the kernel's headers. Run with
// GOARCH=386, this also shows that no field relies on Go's padding.
func TestLayout(t *testing.T) {
	for name, size := range map[string][2]uintptr{
		"ib_uverbs_ioctl_hdr":                {unsafe.Offsetof(ioctlCall{}.attrs), 24},
		"ib_uverbs_attr":                     {unsafe.Sizeof(ioctlAttr{}), 16},
		"ex_query_device_resp, to its flags": {unsafe.Offsetof(queryDeviceResp{}.capFlags), 224},
		"ib_uverbs_query_port_resp":          {unsafe.Sizeof(queryPortResp{}), 40},
		"ib_uverbs_gid_entry":                {unsafe.Sizeof(gidEntry{}), 32},
		"ib_uverbs_reg_mr":                   {unsafe.Sizeof(regMRCmd{}), 40},
		"ib_uverbs_rereg_mr":                 {unsafe.Sizeof(reregMRCmd{}), 48},
		"ib_uverbs_create_cq":                {unsafe.Sizeof(createCQCmd{}), 32},
		"ib_uverbs_create_qp":                {unsafe.Sizeof(createQPCmd{}), 56},
		"ib_uverbs_modify_qp":                {unsafe.Sizeof(modifyQPCmd{}), 112},
		"ib_uverbs_query_qp_resp":            {unsafe.Sizeof(queryQPResp{}), 128},
		"ib_uverbs_create_ah":                {unsafe.Sizeof(createAHCmd{}), 56},
		"ib_uverbs_wc":                       {unsafe.Sizeof(cqe{}), 48},
		"rxe_send_wqe":                       {unsafe.Sizeof(sendWQE{}), 208},
		"rxe_recv_wqe":                       {unsafe.Sizeof(recvWQE{}), 40},
		"rxe_queue_buf":                      {unsafe.Sizeof(ringHeader{}), 384},
	} {
		if size[0] != size[1] {
			t.Errorf("%s has %d bytes, want %d", name, size[0], size[1])
		}
	}
}

func ringMemory(slotShift, mask uint32) []byte {
	mem := make([]byte, 4096)
	header := viewAs[ringHeader](mem)
	header.slotShift, header.mask = slotShift, mask
	return mem
}

func TestRingRefusesForeignLayout(t *testing.T) {
	for name, mem := range map[string][]byte{
		"no room for the header": make([]byte, 100),
		"slots too small":        ringMemory(5, 7),
		"slots past the end":     ringMemory(6, 63),
		"not a power of two":     ringMemory(6, 6),
		"huge":                   ringMemory(1<<32-1, 1<<32-1),
	} {
		if err := new(ring).attach(mem, 48); !errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("%s: got %v, want ErrUnsupported", name, err)
		}
	}
}

func TestRingKeepsOrderAsItWraps(t *testing.T) {
	var r ring
	if err := r.attach(ringMemory(6, 7), 8); err != nil {
		t.Fatal(err)
	}
	random := rand.New(rand.NewPCG(1, 1))
	var put, taken uint64
	for range 1000 {
		n := random.IntN(r.room() + 1)
		for i := range n {
			*viewAs[uint64](r.freeSlot(i)) = put
			put++
		}
		r.publish(n)
		for ; random.IntN(4) > 0 && r.len() > 0; taken++ {
			if got := *viewAs[uint64](r.oldest()); got != taken {
				t.Fatalf("took entry %d, want %d", got, taken)
			}
			r.consume()
		}
		if left := int(put - taken); r.len() != left || r.room() != 7-left {
			t.Fatalf("with %d entries left, len is %d and room %d", left, r.len(), r.room())
		}
	}
}

func TestMessageIsUnder2GiB(t *testing.T) {
	const parts, part = 32, 64 << 20
	pd := &PD{object{ctx: new(Context)}}
	mr := &MR{object: pd.object, pd: pd, buf: make([]byte, part)}
	sges := slices.Repeat([]SGE{mr.SGE(0, part)}, parts)
	q, slot := workQueue{maxSGE: parts}, make([]byte, parts*sizeofSGE)
	if _, err := q.putSGEs(slot, sges, pd, 0); !errors.Is(err, os.ErrInvalid) {
		t.Errorf("2 GiB: got %v, want ErrInvalid", err)
	}
	sges[0].Length--
	if dma, err := q.putSGEs(slot, sges, pd, 0); err != nil || dma.length != 1<<31-1 {
		t.Errorf("a byte less: got length %d, %v", dma.length, err)
	}
}

func TestRouteFindsItsSource(t *testing.T) {
	addr := func(s string) netip.Addr { a, _ := netip.ParseAddr(s); return a }
	gids := []GID{
		{Index: 0, Addr: addr("fe80::1")},
		{Index: 2, Addr: addr("192.0.2.1")},
		{Index: 3, Addr: addr("192.0.2.2")},
		{Index: 7, Addr: addr("2001:db8::1")},
		{Index: 256, Addr: addr("192.0.2.3")},
	}
	const refused = -1
	for _, tc := range []struct {
		src, dst string
		want     int
	}{
		{"", "192.0.2.9", 2},
		{"", "192.0.2.2", 3},
		{"::ffff:192.0.2.2", "192.0.2.9", 3},
		{"", "2001:db8::9", 7},
		{"", "fe80::9%eth0", 0},
		{"", "239.0.0.1", 2},
		{"", "169.254.0.9", refused},
		{"192.0.2.9", "192.0.2.1", refused},
		{"192.0.2.1", "2001:db8::9", refused},
		{"192.0.2.3", "192.0.2.9", refused}, // its index does not fit the kernel's byte
		{"", "0.0.0.0", refused},
		{"", "", refused},
	} {
		dest, err := Route{Src: addr(tc.src), Dst: addr(tc.dst)}.resolve(gids)
		got := int(dest.gidIndex)
		if errors.Is(err, os.ErrInvalid) {
			got = refused
		}
		if got != tc.want {
			t.Errorf("from %q to %q: got index %d (%v), want %d", tc.src, tc.dst, got, err, tc.want)
		}
	}
}

func TestUnknownNumbersKeepTheirValue(t *testing.T) {
	got := [...]string{Op(77).String(), Status(77).Error(), EventType(77).String()}
	if want := [...]string{"operation 77", "status 77", "event 77"}; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
