package rdmanl

// Decoders holds every decoder by its name, with its result dropped.
var Decoders = map[string]func([]byte) error{
	"decodeChardev":         checked(decodeChardev),
	"decodeCMID":            checked(decodeCMID),
	"decodeContext":         checked(decodeContext),
	"decodeCounter":         checked(decodeCounter),
	"decodeCounterConfig":   checked(decodeCounterConfig),
	"decodeCounterID":       checked(decodeCounterID),
	"decodeCounters":        checked(decodeCounters),
	"decodeCounterStatus":   checked(decodeCounterStatus),
	"decodeCounterStatuses": checked(decodeCounterStatuses),
	"decodeCQ":              checked(decodeCQ),
	"decodeDevice":          checked(decodeDevice),
	"decodeEvent":           checked(decodeEvent),
	"decodeFRMRKey":         checked(decodeFRMRKey),
	"decodeFRMRPool":        checked(decodeFRMRPool),
	"decodeMR":              checked(decodeMR),
	"decodeMRCounters":      checked(decodeMRCounters),
	"decodePD":              checked(decodePD),
	"decodePort":            checked(decodePort),
	"decodeQP":              checked(decodeQP),
	"decodeQPCounter":       checked(decodeQPCounter),
	"decodeQPRange":         checked(decodeQPRange),
	"decodeRaw":             checked(decodeRaw),
	"decodeResourceCount":   checked(decodeResourceCount),
	"decodeResources":       checked(decodeResources),
	"decodeSRQ":             checked(decodeSRQ),
	"decodeSys":             checked(decodeSys),
}

func checked[T any](decode func(*decoder, []byte) T) func([]byte) error {
	return func(b []byte) error {
		d := newDecoder()
		defer d.release()
		decode(d, b)
		return d.err
	}
}
