package conntest

import (
	"reflect"

	"github.com/rdmanl/rdmanl"
)

// A Method is an exported method of Conn, found by reflection so that a new one
// is tested without being listed.
type Method struct {
	reflect.Method
	// Request is nil if it takes no request struct.
	Request reflect.Type
}

// Methods returns every exported method of Conn.
func Methods() (all []Method) {
	conn := reflect.TypeFor[*rdmanl.Conn]()
	for i := range conn.NumMethod() {
		m := Method{Method: conn.Method(i)}
		if m.Type.NumIn() == 2 && m.Type.In(1).Kind() == reflect.Struct {
			m.Request = m.Type.In(1)
		}
		all = append(all, m)
	}
	return all
}

func (m Method) isIterator() bool { return m.Type.Out(0).Kind() == reflect.Func }

// RequestMethods returns those that take a request, apart from the iterators.
func RequestMethods() (all []Method) {
	for _, m := range Methods() {
		if m.Request != nil && !m.isIterator() {
			all = append(all, m)
		}
	}
	return all
}

// NewRequest returns an argument that is valid in itself, or nil if m takes none.
func (m Method) NewRequest(dev, port uint32, netNS int) any {
	if m.Name == "DeviceByName" {
		return "name"
	}
	if m.Request == nil {
		return nil
	}
	req := reflect.New(m.Request).Elem()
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
