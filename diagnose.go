package rdmanl

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"

	"github.com/rdmanl/rdmanl/internal/nlsock"
)

// The kernel answers EINVAL for a missing device, a missing port, a command it
// does not know and a feature the driver lacks. Further questions tell them apart,
// on the failure path only. missing.go asks for the first two, and this file for
// the rest.

// An explainer gives the cause of a refusal that is particular to an operation,
// or the zero cause. For EINVAL it runs only once the device, the port and the
// command are known to exist.
type explainer func(c *Conn, refusal *nlsock.KernelError) cause

// causes makes an explainer for an operation whose errno alone gives the cause.
type causes map[syscall.Errno]cause

func (m causes) explain(_ *Conn, refusal *nlsock.KernelError) cause { return m[refusal.Errno] }

// driverLacks explains EINVAL as a feature that the driver does not have.
func driverLacks(feature string) explainer {
	return causes{syscall.EINVAL: lacks(feature)}.explain
}

func lacks(feature string) cause {
	return because(errors.ErrUnsupported, "the device's driver has no %s", feature)
}

var (
	noDevice   = because(os.ErrNotExist, "no such device in this network namespace")
	noNetAdmin = because(os.ErrPermission, "needs CAP_NET_ADMIN in the initial user namespace (run as root on the host)")
	oldKernel  = because(errOldKernel, "this kernel is too old for the operation (upgrade it)")
)

// errOldKernel tells a kernel that lacks a feature from a driver that does.
var errOldKernel = fmt.Errorf("old kernel: %w", errors.ErrUnsupported)

// diagnose turns the bare error of request r into an *Error. It returns nil, or
// an error that has been diagnosed already, as it is.
func (c *Conn) diagnose(r *request, err error) error {
	if err == nil {
		return nil
	}
	var diagnosed *Error
	if errors.As(err, &diagnosed) {
		return diagnosed
	}
	var refusal *nlsock.KernelError
	if !errors.As(err, &refusal) {
		return systemError(r.describe(), err)
	}
	// Whatever becomes of the further questions, the error keeps the errno that
	// the kernel gave for r.
	var why cause
	if explained := new(explainedError); errors.As(err, &explained) {
		why = explained.why
	} else {
		why = c.findCause(r, refusal)
	}
	if interrupted := c.pool.Interrupted(c.ctx); interrupted != nil {
		// A question may have been cut short, so why cannot be trusted.
		why = systemError("", interrupted).cause
	}
	return &Error{Op: r.describe(), Errno: refusal.Errno, Message: refusal.Text, cause: why}
}

// refuse returns the error for a request that is wrong in itself, and is not sent.
func (r *request) refuse(format string, args ...any) error {
	return &Error{Op: r.describe(), cause: because(os.ErrInvalid, format, args...)}
}

// findCause explains a refusal that is not for a missing device or port.
func (c *Conn) findCause(r *request, refusal *nlsock.KernelError) (why cause) {
	// A dump that started, or a text, shows that a handler ran.
	if refusal.Errno == syscall.EINVAL && !refusal.InDump && refusal.Text == "" {
		if known, err := c.knows(r.cmd); err != nil {
			return questionFailed(refusal, err)
		} else if !known {
			return oldKernel
		}
	}
	if r.explain != nil {
		why = r.explain(c, refusal)
	}
	if why.text == "" && refusal.Errno == syscall.EPERM {
		why = noNetAdmin
	}
	return why
}

func questionFailed(refusal *nlsock.KernelError, err error) cause {
	return because(nil, "%v (asking the kernel for the cause failed too: %v)", refusal.Errno, err)
}

// knows reports whether the kernel may have a handler for cmd. A handler explains
// why it refuses a request, whereas an unknown command gets a bare EINVAL.
func (c *Conn) knows(cmd command) (bool, error) {
	if known, err := c.answersProbe(cmd); known || err != nil {
		return known, err
	}
	// Every kernel has cmdGet. If that is not explained either, the socket has no
	// extended acknowledgements, and the probe shows nothing.
	explains, err := c.answersProbe(cmdGet)
	return !explains, err
}

// answersProbe sends cmd with a name that is too long to pass validation, and
// nothing else. It reports whether the answer is anything but a bare EINVAL.
func (c *Conn) answersProbe(cmd command) (bool, error) {
	probe := request{cmd: cmd, attrs: attrs{}.string(attrDevName, strings.Repeat("?", maxDevName+2))}
	err := c.roundTrip(&probe, nlsock.Ack, nil)
	var refusal *nlsock.KernelError
	if !errors.As(err, &refusal) {
		return true, err
	}
	return refusal.Errno != syscall.EINVAL || refusal.Text != "", nil //nolint:nilerr // The refusal is the answer.
}

// isAdmin reports whether the caller is known to have CAP_NET_ADMIN. It sends a
// change with no attributes, which gets past the check of privilege and is then
// ignored or refused as invalid.
func (c *Conn) isAdmin() bool {
	err := c.roundTrip(&request{cmd: cmdSysSet}, nlsock.Ack, nil)
	return err == nil || errors.Is(err, syscall.EINVAL)
}

// find returns a u32 attribute of the request.
func (r *request) find(typ attr) (uint32, bool) {
	w := new(decoder).walk(r.attrs)
	if !w.seek(typ) {
		return 0, false
	}
	return w.u32(), true
}

// describe returns the operation with the device and port that it names.
func (r *request) describe() string {
	op := r.op
	if dev, ok := r.find(attrDevIndex); ok {
		op += fmt.Sprintf(" device %d", dev)
	}
	if port, ok := r.find(attrPortIndex); ok {
		op += fmt.Sprintf(" port %d", port)
	}
	return op
}
