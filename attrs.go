package rdmanl

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"sync"

	"github.com/rdmanl/rdmanl/internal/nlsock"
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

// A decoder holds what walkers share: the first error, and the memory that
// results are cut from.
type decoder struct {
	err   error
	names map[string]string
	u8s   slab[uint8]
	u32s  slab[uint32]
}

var decoders = sync.Pool{New: func() any { return &decoder{names: map[string]string{}} }}

func newDecoder() *decoder { return decoders.Get().(*decoder) }

func (d *decoder) release() {
	d.err = nil
	decoders.Put(d)
}

func (d *decoder) malformed(format string, args ...any) {
	if d.err == nil {
		d.err = fmt.Errorf("%w: %s", nlsock.ErrMalformed, fmt.Sprintf(format, args...))
	}
}

// intern returns b as a string. The same few names recur in every reply, so
// they are allocated once.
func (d *decoder) intern(b []byte) string {
	const maxNames, maxNameLen = 2048, 128
	if name, ok := d.names[string(b)]; ok {
		return name
	}
	name := string(b)
	if len(d.names) == maxNames {
		clear(d.names)
	}
	if len(name) <= maxNameLen {
		d.names[name] = name
	}
	return name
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
//		switch w.typ { ... }
//	}
//
// Padding and unknown attributes fall through the switch. Anything malformed
// sets d.err, which stops every walker of that decoder.
type walker struct {
	d     *decoder
	rest  []byte
	typ   attr
	value []byte
}

func (d *decoder) walk(b []byte) walker { return walker{d: d, rest: b} }

func (w *walker) next() bool {
	b := w.rest
	if len(b) == 0 || w.d.err != nil {
		return false
	}
	if len(b) >= attrHeaderLen {
		if length := int(binary.NativeEndian.Uint16(b)); length >= attrHeaderLen && length <= len(b) {
			w.typ = attr(binary.NativeEndian.Uint16(b[2:]) & attrTypeMask)
			w.value = b[attrHeaderLen:length]
			w.rest = b[min(align(length), len(b)):]
			return true
		}
	}
	w.d.malformed("an attribute overruns the %d bytes that remain", len(b))
	return false
}

// seek advances to the next attribute of one type.
func (w *walker) seek(typ attr) bool {
	for w.next() {
		if w.typ == typ {
			return true
		}
	}
	return false
}

// nested walks the current attribute's contents. The kernel sets the nested
// bit on some nests only, so it is not required.
func (w *walker) nested() walker { return w.d.walk(w.value) }

func (w *walker) badWidth(want int) {
	w.d.malformed("attribute %d has %d bytes, not %d", w.typ, len(w.value), want)
}

func (w *walker) u8() uint8 {
	if len(w.value) != 1 {
		w.badWidth(1)
		return 0
	}
	return w.value[0]
}

func (w *walker) u32() uint32 {
	if len(w.value) != 4 {
		w.badWidth(4)
		return 0
	}
	return binary.NativeEndian.Uint32(w.value)
}

func (w *walker) u64() uint64 {
	if len(w.value) != 8 {
		w.badWidth(8)
		return 0
	}
	return binary.NativeEndian.Uint64(w.value)
}

func (w *walker) bool() bool      { return w.u8() != 0 }
func (w *walker) u8Ptr() *uint8   { return w.d.u8s.new(w.u8()) }
func (w *walker) u32Ptr() *uint32 { return w.d.u32s.new(w.u32()) }

func (w *walker) string() string {
	end := bytes.IndexByte(w.value, 0)
	if end < 0 {
		w.d.malformed("string attribute %d has no terminator", w.typ)
		return ""
	}
	return w.d.intern(w.value[:end])
}

// require returns a walker that stands at an attribute which b must contain.
func (d *decoder) require(b []byte, typ attr) walker {
	w := d.walk(b)
	if !w.seek(typ) {
		d.malformed("attribute %d is missing", typ)
		w.value = nil
	}
	return w
}

// entries decodes every attribute of one type in a nest. It returns nil if
// there is none.
func entries[T any](nest walker, typ attr, decode func(*decoder, []byte) T) []T {
	n := 0
	for w := nest.nested(); w.seek(typ); {
		n++
	}
	if n == 0 {
		return nil
	}
	all := make([]T, 0, n)
	for w := nest.nested(); w.seek(typ); {
		all = append(all, decode(w.d, w.value))
	}
	return all
}
