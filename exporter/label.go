package exporter

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/rdmanl/rdmanl/inventory"
)

// deviceLabelNames are the labels that say which device a series is about. Only a
// Collector that reads all namespaces has the last two.
var deviceLabelNames = [...]string{"device", "netns", "pod_uid"}

// deviceLabels are the values of deviceLabelNames.
type deviceLabels [len(deviceLabelNames)]string

func labelsOf(name string, ns *inventory.NetNS) deviceLabels {
	if ns == nil {
		return deviceLabels{LabelValue(name)}
	}
	return deviceLabels{LabelValue(name), strconv.FormatUint(ns.Inode, 10), LabelValue(ns.PodUID)}
}

// A deviceID tells a device from all others of one collection. It leaves out the pod's
// UID, which comes and goes with the pod's processes while the device stays where it is.
type deviceID struct{ name, netns string }

func (l deviceLabels) id() deviceID { return deviceID{l[0], l[1]} }

// LabelValue returns a name from the system as it appears in a label. Linux
// allows almost any bytes in a name, and Prometheus only UTF-8, so each byte
// that is invalid, or belongs to a control character or a backslash, is
// written as \xNN. Different names always give different values.
func LabelValue(name string) string {
	if isPlain(name) {
		return name
	}
	var value strings.Builder
	for name != "" {
		r, size := utf8.DecodeRuneInString(name)
		if invalid := r == utf8.RuneError && size == 1; invalid || needsEscape(r) {
			for _, b := range []byte(name[:size]) {
				fmt.Fprintf(&value, `\x%02x`, b)
			}
		} else {
			value.WriteRune(r)
		}
		name = name[size:]
	}
	return value.String()
}

// isPlain is a quick test for a name that needs no escaping, in a label or in the text format.
func isPlain(name string) bool {
	for i := range len(name) {
		if !plainBytes[name[i]] {
			return false
		}
	}
	return true
}

var plainBytes = func() (plain [256]bool) {
	for c := ' '; c <= '~'; c++ {
		plain[c] = c != '\\' && c != '"'
	}
	return plain
}()

func needsEscape(r rune) bool { return r == '\\' || unicode.IsControl(r) }

func decimal[T uint8 | uint32 | int](n T) string { return strconv.FormatInt(int64(n), 10) }

// formatNonZero formats a label value. For zero it returns "", which Prometheus
// treats as an absent label.
func formatNonZero[T comparable](value T, format func(T) string) string {
	var zero T
	if value == zero {
		return ""
	}
	return format(value)
}

// formatNonNil is like formatNonZero, for a field whose zero is a real value.
func formatNonNil[T any](value *T, format func(T) string) string {
	if value == nil {
		return ""
	}
	return format(*value)
}
