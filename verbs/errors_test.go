package verbs

import (
	"errors"
	"os"
	"slices"
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
)

func TestErrnoTranslation(t *testing.T) {
	kinds := []error{ErrDeviceRemoved, os.ErrInvalid, os.ErrClosed, errors.ErrUnsupported, syscall.EINVAL, syscall.EBUSY, syscall.ENOMEM}
	for errno, want := range map[syscall.Errno][]error{
		syscall.EIO:             {ErrDeviceRemoved},
		syscall.EINVAL:          {os.ErrInvalid, syscall.EINVAL},
		syscall.EBUSY:           {syscall.EBUSY},
		syscall.EOPNOTSUPP:      {errors.ErrUnsupported},
		syscall.EPROTONOSUPPORT: {errors.ErrUnsupported},
		syscall.ENOMEM:          {syscall.ENOMEM},
	} {
		err := wrap("test", translateErrno(errno))
		for _, kind := range kinds {
			test.Equal(t, "whether "+errno.Error()+" matches "+kind.Error(), errors.Is(err, kind), slices.Contains(want, kind))
		}
	}
	test.ErrorIs(t, "success", wrap("test", translateErrno(nil)), nil)
}

func TestMessagesNameTheCause(t *testing.T) {
	h := newHandBuilt(t)
	qp := h.newQP(rdmanl.QPTypeRC)
	err := qp.Start().Send(1).Write(42, Remote{}).SGE(h.newMR(0).SGE(4000, 100)).Complete()
	test.Contains(t, err.Error(), "verbs: post send", "Write with ID 42", "100 bytes at offset 4000", "4096")
	_, err = h.pd.CreateQP(QPConfig{MaxRecvSGE: 33})
	test.Contains(t, err.Error(), "verbs: create QP", "MaxRecvSGE is 33", "1 to 32")
}
