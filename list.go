package rdmanl

import (
	"cmp"
	"errors"
	"iter"
	"syscall"

	"github.com/rdmanl/rdmanl/internal/nlsock"
)

// list returns every object that lives through the call, in the kernel's order.
func (k *kind[T]) list(c *Conn, s selector) ([]T, error) {
	var found listBuilder[T]
	err := k.scan(c, s, func(d *decoder, key uint32, entry []byte) bool {
		*found.add(key) = k.decode(d, entry)
		return true
	})
	if err != nil && !errors.Is(err, ErrIncomplete) {
		return nil, err
	}
	return found.sorted(), err
}

// seq is list, one object at a time and in any order. It keeps only four bytes for each ID.
func (k *kind[T]) seq(c *Conn, s selector) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		wanted := true
		err := k.scan(c, s, func(d *decoder, _ uint32, entry []byte) bool {
			v := k.decode(d, entry)
			if d.err == nil {
				// The loop's body may be slow, so check the context between entries too.
				d.err = c.pool.Interrupted(c.ctx)
			}
			if d.err == nil {
				wanted = yield(v, nil)
			}
			return wanted
		})
		if err != nil && wanted {
			var zero T
			yield(zero, err)
		}
	}
}

// plainDump returns the entries of a single dump, for objects that come without an
// ID. seamless reports that the table fitted into one message, so that the kernel
// cannot have skipped or repeated an entry. The error is bare, as for layout.dump.
func (k *kind[T]) plainDump(c *Conn, r *request) (found []T, seamless bool, err error) {
	err = c.retryIfAway(r, func() error {
		found, seamless = nil, true
		messages, largest := 0, 0
		return k.dump(c, r, 0, func(room int) bool {
			messages++
			seamless = messages == 1 && room >= 2*largest
			return false
		}, func(d *decoder, entry []byte) {
			found, largest = append(found, k.decode(d, entry)), max(largest, len(entry))
		})
	})
	return found, seamless, err
}

// partial drops what a failed list has found, unless the list is only incomplete.
func partial[T any](found []T, err error) ([]T, error) {
	if err != nil && !errors.Is(err, ErrIncomplete) {
		return nil, err
	}
	return found, err
}

// failedInDump reports whether a bare error ended a dump that had started.
func failedInDump(err error) bool {
	var refusal *nlsock.KernelError
	return errors.As(err, &refusal) && refusal.InDump
}

// diagnoseDump is Conn.diagnose for a dump. If the kernel ended the dump for no
// cause that can be found, the driver failed to report an object. What was
// listed before that is still good, so the list is incomplete.
func (l *layout) diagnoseDump(c *Conn, r *request, bare error) error {
	err := c.diagnose(r, bare)
	var failure *Error
	if failedInDump(bare) && errors.As(err, &failure) && failure.cause == (cause{}) {
		failure.cause = because(ErrIncomplete, "the driver cannot report one of the %ss, and the kernel cannot list past it: %v", l.noun, failure.Errno)
	}
	return err
}

// maxEmptyMessages is how many messages without entries may come in a row. A few
// are normal, since the kernel starts with a small message and can fail to
// allocate a large one. But if an entry fits into no message,
// res_get_common_dumpit sends empty ones for ever.
const maxEmptyMessages = 16

// dump makes one dump. It gives take each entry, until that sets d.err, and
// tells endMessage how much room each message had left. It stops early if endMessage
// returns true. Its error is bare, unless it matches ErrIncomplete.
func (l *layout) dump(c *Conn, r *request, seamVariant int, endMessage func(room int) (enough bool), take func(d *decoder, entry []byte)) error {
	e := c.start(r, nlsock.Dump, seamVariant)
	defer e.Close()
	d := newDecoder()
	defer d.release()
	for empty := 0; d.err == nil && e.Next(); {
		empty++
		for entry := range l.entriesOf(d, e.Payload()) {
			empty = 0
			if take(d, entry); d.err != nil {
				break
			}
		}
		if endMessage(e.Room()) {
			break
		}
		if d.err == nil && empty == maxEmptyMessages {
			return &Error{Op: r.describe(), Errno: syscall.EMSGSIZE, cause: because(ErrIncomplete,
				"one %s is too large for any netlink message, and the kernel cannot list past it (fetch the others by ID)", l.noun)}
		}
	}
	return cmp.Or(d.err, e.Err())
}
