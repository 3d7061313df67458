package rdmanl

// A Driver is one attribute that a vendor's driver adds to an object. At most
// one of the five values is set; the others are nil. Names can repeat.
type Driver struct {
	// Name is the driver's name for the attribute.
	Name string
	// PrintType is how the driver would have it shown, or nil if it does not
	// say.
	PrintType *PrintType
	String    *string
	S32       *int32
	U32       *uint32
	S64       *int64
	U64       *uint64
}

// driverTable reads a flat sequence: a name, an optional print type, a value.
// A string value has the same type as a name, so only position tells them apart.
type driverTable struct {
	all []Driver
	// open is set while the last attribute has no value yet.
	open bool
}

func appendDriver(all []Driver, w *walker) []Driver {
	t := driverTable{all: all}
	for w.next() {
		if w.typ() != attrDriverEntry {
			t.take(w)
			continue
		}
		// No driver groups its attributes today, but the header allows it.
		t.open = false
		for entry := w.nested(); entry.next(); {
			t.take(entry)
		}
		t.open = false
	}
	return t.all
}

func (t *driverTable) take(w *walker) {
	switch w.typ() {
	case attrDriverString:
		if s := w.string(); t.open {
			t.finish().String = pointerTo(s)
		} else {
			t.current().Name = s
		}
	case attrDriverPrintType:
		t.current().PrintType = (*PrintType)(w.u8Ptr())
	case attrDriverS32:
		t.finish().S32 = pointerTo(int32(w.u32()))
	case attrDriverU32:
		t.finish().U32 = w.u32Ptr()
	case attrDriverS64:
		t.finish().S64 = pointerTo(int64(w.u64()))
	case attrDriverU64:
		t.finish().U64 = pointerTo(w.u64())
	}
}

// current returns the attribute that awaits a value, starting one if none does.
func (t *driverTable) current() *Driver {
	if !t.open {
		t.all, t.open = append(t.all, Driver{}), true
	}
	return &t.all[len(t.all)-1]
}

// finish returns the attribute that a value belongs to.
func (t *driverTable) finish() *Driver {
	d := t.current()
	t.open = false
	return d
}

func pointerTo[T any](v T) *T { return &v }

// A PrintType is how a driver would have one of its attributes shown.
type PrintType uint8

// The values of [PrintType].
const (
	PrintTypeUnspec PrintType = 0 // RDMA_NLDEV_PRINT_TYPE_UNSPEC
	PrintTypeHex    PrintType = 1 // RDMA_NLDEV_PRINT_TYPE_HEX
)

var printTypeNames = names[PrintType]{
	PrintTypeUnspec: "unspec",
	PrintTypeHex:    "hex",
}

// String returns a name such as "hex", or the number if it has none.
func (v PrintType) String() string { return printTypeNames.format(v) }
