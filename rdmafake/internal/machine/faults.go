package machine

import (
	"errors"
	"fmt"
	"math"
	"syscall"
)

// A Query is a question to a driver, which can fail or hang.
type Query uint8

// The queries, as in package rdmafake.
const (
	QueryPort Query = iota + 1
	QueryCounters
	QueryQP
)

// AllPorts takes the place of a port's number, for a fault that affects every port.
const AllPorts = math.MaxUint32

type faultKey struct {
	query Query
	port  uint32
}

// ErrHung says that a driver does not answer. See [Machine.Read].
var ErrHung = errors.New("the driver hangs")

// Fault returns the fault that a query meets: an errno, ErrHung or nil.
func (d *Device) Fault(query Query, port uint32) error {
	if err := d.faults[faultKey{query, AllPorts}]; err != nil {
		return err
	}
	return d.faults[faultKey{query, port}]
}

// Inject makes the given queries meet the fault err. With no queries, it applies to all.
func (d *Device) Inject(err error, queries []Query) error {
	if errno := syscall.Errno(0); errors.As(err, &errno) && !isErrno(errno) {
		return fmt.Errorf("%d is not an errno", uint64(errno))
	}
	if len(queries) == 0 {
		queries = []Query{QueryPort, QueryCounters, QueryQP}
	}
	for _, query := range queries {
		if query < QueryPort || query > QueryQP {
			return fmt.Errorf("%d is not a Query", query)
		}
	}
	for _, query := range queries {
		d.faults[faultKey{query, AllPorts}] = err
	}
	return nil
}

// Recover ends every fault.
func (d *Device) Recover() {
	clear(d.faults)
	d.unread, d.err = nil, nil
	d.touch()
}

// maxErrno is the kernel's MAX_ERRNO.
const maxErrno = 4095

func isErrno(errno syscall.Errno) bool { return errno > 0 && errno <= maxErrno }
