package rdmanl

import (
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
