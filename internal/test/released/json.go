package released

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"reflect"
	"testing"
	"time"
)

// JSONKeys returns a line for each key in the JSON of a T, with the type of its
// value, such as "json Snapshot.devices[].name string". It encodes a T that has
// every field set, so that custom marshalers count too. Fields of type error
// are set to failure.
func JSONKeys[T any](tb testing.TB, name string, failure error) []string {
	tb.Helper()
	var value T
	fill(reflect.ValueOf(&value).Elem(), failure)
	encoded, err := json.Marshal(value)
	if err != nil {
		tb.Fatal(err)
	}
	var tree any
	if err := json.Unmarshal(encoded, &tree); err != nil {
		tb.Fatal(err)
	}
	return leaves(name, tree)
}

// fill sets v, and everything that it holds, to a value that is not zero. A map
// from strings gets the one key "*".
func fill(v reflect.Value, failure error) {
	switch target := v.Addr().Interface().(type) {
	case *error:
		*target = failure
		return
	case *time.Time:
		*target = time.Unix(1, 0)
		return
	case *netip.Addr:
		*target = netip.IPv6Loopback()
		return
	}
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			if v.Field(i).CanSet() {
				fill(v.Field(i), failure)
			}
		}
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), failure)
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0), failure)
	case reflect.Map:
		key, element := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		fill(key, failure)
		fill(element, failure)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(key, element)
	case reflect.String:
		v.SetString("*")
	case reflect.Bool:
		v.SetBool(true)
	default:
		v.Set(reflect.ValueOf(1).Convert(v.Type()))
	}
}

func leaves(path string, tree any) (lines []string) {
	switch node := tree.(type) {
	case map[string]any:
		for key, child := range node {
			lines = append(lines, leaves(path+"."+key, child)...)
		}
		return lines
	case []any:
		return leaves(path+"[]", node[0])
	case float64:
		return []string{"json " + path + " number"}
	default:
		return []string{fmt.Sprintf("json %s %T", path, node)}
	}
}
