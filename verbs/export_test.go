package verbs

import (
	"context"
	"net/netip"
	"testing"

	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/rdmanl/rdmanl/internal/test"
)

// Shallow lets test.Equal compare addresses, and compare objects by identity.
var Shallow = cmpopts.EquateComparable(netip.Addr{}, new(QP), new(CQ), new(SRQ))

// Deadline returns a context that ends after test.WaitLimit, or with the test.
func Deadline(tb testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(tb.Context(), test.WaitLimit)
	tb.Cleanup(cancel)
	return ctx
}

// Unguard makes the QPs of c post what an old kernel cannot do safely, as another
// program's may.
func Unguard(c *Context) { c.oldKernel = false }

// Hide makes qp look to its peer like a QP of another process.
func Hide(qp *QP) { qp.setReceiver(false) }

// Waiters returns the number of IDs that sleeping Wait calls are waiting for.
func Waiters(cq *CQ) int {
	cq.mu.Lock()
	defer cq.mu.Unlock()
	return len(cq.awaited)
}
