package rdmanl

import (
	"encoding/binary"
	"fmt"
	"strings"
	"sync"
)

const (
	attrHeaderLen = 4
	attrNested    = 0x8000
	attrTypeMask  = 0x3fff
)

func align(n int) int { return (n + 3) &^ 3 }

// attrs is a request's attributes, encoded. Its methods append, like append.
type attrs []byte

// onDevice starts the attributes of a request about one device.
func onDevice(index uint32) attrs { return make(attrs, 0, 48).u32(attrDevIndex, index) }

// onPort starts the attributes of a request about one port. It sends port 0
// too, which is the only port of a switch.
func onPort(dev, port uint32) attrs { return onDevice(dev).u32(attrPortIndex, port) }

// put appends one attribute. Callers bound the length of what users supply.
func (a attrs) put(typ attr, value []byte) attrs {
	a = binary.NativeEndian.AppendUint16(a, uint16(attrHeaderLen+len(value)))
	a = binary.NativeEndian.AppendUint16(a, uint16(typ))
	a = append(a, value...)
	return append(a, "\x00\x00\x00"[:align(len(value))-len(value)]...)
}

func (a attrs) u8(typ attr, v uint8) attrs { return a.put(typ, []byte{v}) }

func (a attrs) u32(typ attr, v uint32) attrs {
	return a.put(typ, binary.NativeEndian.AppendUint32(make([]byte, 0, 4), v))
}

func (a attrs) u64(typ attr, v uint64) attrs {
	return a.put(typ, binary.NativeEndian.AppendUint64(make([]byte, 0, 8), v))
}

func (a attrs) string(typ attr, v string) attrs { return a.put(typ, append([]byte(v), 0)) }

func (a attrs) nest(typ attr, inner attrs) attrs { return a.put(typ|attrNested, inner) }

func (a attrs) bool(typ attr, v bool) attrs {
	if v {
		return a.u8(typ, 1)
	}
	return a.u8(typ, 0)
}

// option sends a flag only when it is set: a kernel that predates an attribute
// may refuse it whatever its value.
func (a attrs) option(typ attr, v bool) attrs {
	if !v {
		return a
	}
	return a.u8(typ, 1)
}

// A decoder holds what the walkers of one reply share: any error that they have
// met, and the memory that strings and pointer fields are allocated from.
type decoder struct {
	err   error
	names map[string]*interned
	last  *interned
	u8s   slab[uint8]
	u32s  slab[uint32]
}

var decoders = sync.Pool{New: func() any { return &decoder{names: map[string]*interned{}, last: new(interned)} }}

func newDecoder() *decoder { return decoders.Get().(*decoder) }

func (d *decoder) release() {
	d.err = nil
	decoders.Put(d)
}

// An interned is a string attribute that has been seen before. The same few
// strings recur in every reply, mostly in the same order. So each is allocated
// once, and remembers which one followed it, which saves a lookup in the map.
type interned struct {
	raw  string // with its NUL
	text string
	next *interned
}

// intern returns the text of a string attribute, if it is terminated.
func (d *decoder) intern(raw []byte) (text string, ok bool) {
	const maxNames, maxNameLen = 2048, 128
	n := d.last.next
	if n == nil || n.raw != string(raw) {
		n = d.names[string(raw)]
	}
	if n == nil {
		n = &interned{raw: string(raw)}
		if n.text, _, ok = strings.Cut(n.raw, "\x00"); !ok || len(raw) > maxNameLen {
			return n.text, ok
		}
		if len(d.names) == maxNames {
			clear(d.names)
			d.last = new(interned)
		}
		d.names[n.raw] = n
	}
	d.last.next, d.last = n, n
	return n.text, true
}

// A slab backs pointer fields, many to an allocation. No element is handed out
// twice.
type slab[T any] []T

func (s *slab[T]) new(v T) *T {
	if len(*s) == 0 {
		*s = make([]T, 512)
	}
	p := &(*s)[0]
	*p, *s = v, (*s)[1:]
	return p
}

// A walker steps through one level of attributes without copying them:
//
//	for w := d.walk(b); w.next(); {
//		switch w.typ() { ... }
//	}
//
// Padding and unknown attributes fall through the switch. Anything malformed
// sets d.err. The common methods are kept small enough to inline.
type walker struct {
	d *decoder
	b []byte
	// The current attribute is b[start:end], with its header.
	start, end int
}

// walk returns a pointer because a for loop gives each iteration its own copy of the
// loop variable, and copying a walker for every attribute is slow. walk is inlined, so
// the walker still stays on the stack.
func (d *decoder) walk(b []byte) *walker { return &walker{d: d, b: b} }

func (w *walker) next() bool {
	start := align(w.end)
	if start+attrHeaderLen <= len(w.b) {
		w.start, w.end = start, start+int(binary.NativeEndian.Uint16(w.b[start:]))
		if start+attrHeaderLen <= w.end && w.end <= len(w.b) {
			return true
		}
	}
	if start < len(w.b) {
		w.d.err = errOverrun
	}
	return false
}

func (w *walker) typ() attr     { return attr(binary.NativeEndian.Uint16(w.b[w.start+2:]) & attrTypeMask) }
func (w *walker) value() []byte { return w.b[w.start+attrHeaderLen : w.end] }

// seek advances to the next attribute of one type.
func (w *walker) seek(typ attr) bool {
	for w.next() {
		if w.typ() == typ {
			return true
		}
	}
	return false
}

// nested walks the current attribute's contents. The kernel sets the nested
// bit on some nests only, so it is not required.
func (w *walker) nested() *walker { return w.d.walk(w.value()) }

// sized returns the value, or zeros if it does not have n bytes.
func (w *walker) sized(n int) []byte {
	if v := w.value(); len(v) == n {
		return v
	}
	w.d.err = badValue(w.typ())
	return zeros[:]
}

var zeros [sockaddrLen]byte

func (w *walker) u8() uint8       { return w.sized(1)[0] }
func (w *walker) u32() uint32     { return binary.NativeEndian.Uint32(w.sized(4)) }
func (w *walker) u64() uint64     { return binary.NativeEndian.Uint64(w.sized(8)) }
func (w *walker) bool() bool      { return w.u8() != 0 }
func (w *walker) u8Ptr() *uint8   { return w.d.u8s.new(w.u8()) }
func (w *walker) u32Ptr() *uint32 { return w.d.u32s.new(w.u32()) }

func (w *walker) string() string {
	text, ok := w.d.intern(w.value())
	if !ok {
		w.d.err = badValue(w.typ())
	}
	return text
}

// require returns a walker that stands at an attribute which b must contain. If
// b lacks it, require sets d.err and the walker's value is empty.
func (d *decoder) require(b []byte, typ attr) *walker {
	w := d.walk(b)
	w.seekRequired(typ)
	return w
}

// seekRequired does the work of require. It is a function of its own so that require is
// small enough to inline, which keeps the walker that it returns on the stack.
func (w *walker) seekRequired(typ attr) {
	for w.next() {
		if w.typ() == typ {
			return
		}
	}
	if w.d.err == nil {
		w.d.err = fmt.Errorf("%w: attribute %d is missing", ErrMalformed, typ)
	}
	w.b, w.start, w.end = zeros[:attrHeaderLen], 0, attrHeaderLen
}

// entries decodes every attribute of one type in a nest. It returns nil if
// there is none.
func entries[T any](nest *walker, typ attr, decode func(*decoder, []byte) T) []T {
	all := make([]T, 0, countAttrs(nest.value()))
	for w := nest.nested(); w.next(); {
		if w.typ() == typ {
			all = append(all, decode(w.d, w.value()))
		}
	}
	if len(all) == 0 {
		return nil
	}
	return all
}

// countAttrs only sizes a slice, so it checks nothing, which makes it faster than a walker.
func countAttrs(b []byte) (n int) {
	for i := 0; i < len(b)-1; n++ {
		i += align(max(int(binary.NativeEndian.Uint16(b[i:])), attrHeaderLen))
	}
	return n
}

var errOverrun = fmt.Errorf("%w: an attribute's length is wrong", ErrMalformed)

// badValue is an attribute of the wrong width, or a string without its NUL.
type badValue attr

func (e badValue) Error() string {
	return fmt.Sprintf("%v: the value of attribute %d has the wrong form", ErrMalformed, attr(e))
}

func (badValue) Unwrap() error { return ErrMalformed }
