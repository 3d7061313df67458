package rdmanl_test

import (
	"reflect"

	"github.com/rdmanl/rdmanl"
)

// A method is an exported method of Conn, found by reflection so that a new one
// is tested without being listed.
type method struct {
	reflect.Method
	// request is nil if it takes no request struct.
	request reflect.Type
}

func allMethods() (all []method) {
	conn := reflect.TypeFor[*rdmanl.Conn]()
	for i := range conn.NumMethod() {
		m := method{Method: conn.Method(i)}
		if m.Type.NumIn() == 2 && m.Type.In(1).Kind() == reflect.Struct {
			m.request = m.Type.In(1)
		}
		all = append(all, m)
	}
	return all
}

func (m method) isIterator() bool { return m.Type.Out(0).Kind() == reflect.Func }

// requestMethods returns those that take a request, apart from the iterators.
func requestMethods() (all []method) {
	for _, m := range allMethods() {
		if m.request != nil && !m.isIterator() {
			all = append(all, m)
		}
	}
	return all
}

// newRequest returns a request that is valid in itself, or nil if m takes none.
func (m method) newRequest(dev, port uint32, netNS int) any {
	if m.request == nil {
		return nil
	}
	req := reflect.New(m.request).Elem()
	for name, value := range map[string]any{
		"DevIndex": dev, "PortIndex": port, "NetNSFD": netNS, "DevName": "name", "LinkType": "rxe", "NdevName": "lo",
		"ChardevType": "umad", "DevType": rdmanl.DevTypeSMI, "AgingPeriod": uint32(1),
	} {
		switch field := req.FieldByName(name); {
		case !field.IsValid():
		case field.Kind() == reflect.Pointer:
			field.Set(reflect.ValueOf(&dev))
		default:
			field.Set(reflect.ValueOf(value))
		}
	}
	return req.Interface()
}
