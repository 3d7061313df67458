package rdmanl

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"os"
	"strconv"
	"strings"
)

// names gives an enumeration its text form. A number without a name is written
// in decimal, so that one from a newer kernel survives a round trip.
type names[T ~uint8 | ~uint32] map[T]string

func (n names[T]) format(v T) string {
	if name, ok := n[v]; ok {
		return name
	}
	return strconv.FormatUint(uint64(v), 10)
}

func (n names[T]) parse(v *T, text []byte) error {
	for value, name := range n {
		if strings.EqualFold(name, string(text)) {
			*v = value
			return nil
		}
	}
	number, err := strconv.ParseUint(string(text), 10, 32)
	if err != nil || uint64(T(number)) != number {
		return &Error{Op: fmt.Sprintf("parse %T", *v), cause: because(os.ErrInvalid, "%q is neither one of its names nor a number in range", text)}
	}
	*v = T(number)
	return nil
}

// A GUID gives [Device.NodeGUID], [Device.SysImageGUID] and [Port.SubnetPrefix]
// their usual text form. Zero means that none is assigned.
type GUID uint64

// String returns four groups of hexadecimal digits, as in "0002:c903:00a1:b2c3".
func (g GUID) String() string {
	var digits [16]byte
	hex.Encode(digits[:], binary.BigEndian.AppendUint64(nil, uint64(g)))
	return string(digits[:4]) + ":" + string(digits[4:8]) + ":" + string(digits[8:12]) + ":" + string(digits[12:])
}

// MarshalText returns the same text as String.
func (g GUID) MarshalText() ([]byte, error) { return []byte(g.String()), nil }

// UnmarshalText accepts 16 hexadecimal digits in either case, with or without
// colons or a leading "0x".
func (g *GUID) UnmarshalText(text []byte) error {
	digits := strings.ReplaceAll(strings.TrimPrefix(strings.ToLower(string(text)), "0x"), ":", "")
	v, err := strconv.ParseUint(digits, 16, 64)
	if err != nil || len(digits) != 16 {
		return &Error{Op: "parse GUID", cause: because(os.ErrInvalid, "%q is not 16 hexadecimal digits", text)}
	}
	*g = GUID(v)
	return nil
}
