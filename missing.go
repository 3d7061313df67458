package rdmanl

import (
	"errors"
	"syscall"

	"github.com/rdmanl/rdmanl/internal/nlsock"
)

// The kernel answers EINVAL for a device that is not in the socket's namespace. A
// device keeps its index when it moves, and comes back by itself when its pod ends.
// So finding it after an EINVAL does not show that it was there for the request.
// The request is therefore made again, and any other cause is looked for only if
// the device was found both before and after a refusal.

// An explainedError is a bare refusal whose cause needs no further question.
type explainedError struct {
	refusal *nlsock.KernelError
	why     cause
}

func (e *explainedError) Error() string { return e.refusal.Error() }
func (e *explainedError) Unwrap() error { return e.refusal }

// retryIfAway calls send, which makes request r, and calls it once more if the
// device may have been away. Its error is bare.
func (c *Conn) retryIfAway(r *request, send func() error) error {
	again, err := c.checkTarget(r, send())
	if again {
		_, err = c.checkTarget(r, keepRefusal(err, send()))
	}
	return err
}

// keepRefusal returns the error of a request that was made again. If that got no
// answer, the first refusal stands, with no cause.
func keepRefusal(first, second error) error {
	var refusal *nlsock.KernelError
	var diagnosed *Error
	if second == nil || errors.As(second, &refusal) || errors.As(second, &diagnosed) || !errors.As(first, &refusal) {
		return second
	}
	return &explainedError{refusal, questionFailed(refusal, second)}
}

// checkTarget looks for the device and port that r names, if r's bare error is
// EINVAL. If they exist, again is true. The error that it returns replaces r's.
func (c *Conn) checkTarget(r *request, bare error) (again bool, _ error) {
	refusal, ok := bare.(*nlsock.KernelError) //nolint:errorlint // A wrapped one has been checked.
	if !ok || refusal.Errno != syscall.EINVAL {
		return false, bare
	}
	dev, ok := r.find(attrDevIndex)
	if !ok {
		return false, bare
	}
	if r.cmd == cmdGet {
		return false, &explainedError{refusal, noDevice}
	}
	device, err := readBare(c, deviceRequest(dev), decodeDevice)
	switch port, hasPort := r.find(attrPortIndex); {
	case errors.Is(err, syscall.EINVAL):
		return false, &explainedError{refusal, noDevice}
	case err != nil:
		return false, &explainedError{refusal, questionFailed(refusal, err)}
	case hasPort && !device.hasPort(port):
		return false, &explainedError{refusal, device.noSuchPort()}
	}
	return true, bare
}
