package verbs

import (
	"testing"
	"unsafe"
)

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
