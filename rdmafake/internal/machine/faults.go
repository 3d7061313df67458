package machine

import (
	"errors"
	"fmt"
	"math"
	"syscall"
)

// A Query is a question to a driver, which can fail or hang.
type Query uint8

// The queries. Package rdmafake exports the first three. The others serve to
// reproduce the errors in a snapshot.
const (
	QueryPort Query = iota + 1
	QueryCounters
	QueryQP
	QueryDevice // the request for one device, which ends inventory's reading of it
	QueryResources
	QueryQPCounters
	QueryQPCountersEnd // what follows the last QP counter of a list
	QueryNetdevCounters
)

// AllPorts takes the place of a port's number, for a fault that affects every port, or for
// a query that is not about a port.
const AllPorts = math.MaxUint32

type faultKey struct {
	query Query
	port  uint32
}

var (
	// ErrHung says that a driver does not answer. See [Machine.Read].
	ErrHung = errors.New("the driver hangs")
	// ErrMalformed tells the server to send a reply that breaks the protocol.
	ErrMalformed = errors.New("the answer is malformed")
)

// Fault returns the fault that a query meets: an errno, ErrHung, ErrMalformed or nil.
func (d *Device) Fault(query Query, port uint32) error {
	if err := d.faults[faultKey{query, AllPorts}]; err != nil {
		return err
	}
	return d.faults[faultKey{query, port}]
}

// Inject makes the given queries meet the fault err. With no queries, it applies to the three
// that package rdmafake exports.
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
	d.NoSysfs = false
}

// maxErrno is the kernel's MAX_ERRNO.
const maxErrno = 4095

func isErrno(errno syscall.Errno) bool { return errno > 0 && errno <= maxErrno }
