package rdmanl_test

import (
	"reflect"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test/conntest"
)

// These tests hold the recordings to the whole API. `make test` also runs them
// on what it has just recorded, so that old fixtures cannot stand in for a test
// that no longer runs.

func TestProofOfMethods(t *testing.T) {
	// Every recorded call is made through WithContext, and followed by Close.
	proved := map[string]bool{"WithContext": true, "Close": true}
	for _, r := range recordings(t) {
		// An empty list proves no decoder.
		if r.Failure == nil && len(r.Steps) > 0 && (r.result == nil || !reflect.ValueOf(r.result).IsZero()) {
			proved[r.Method] = true
		}
	}
	for _, m := range conntest.Methods() {
		if !proved[m.Name] {
			t.Errorf("%s has no successful call on a real kernel", m.Name)
		}
	}
}

// neverSent are the result fields that no kernel fills.
var neverSent = map[string]string{
	"Context.KernName":   "only processes have contexts",
	"QPCounter.KernName": "only automatic counters have an owner, and those bind no kernel QP",
	"PD.Driver":          "drivers have no hook for PDs",
}

func TestProofOfFields(t *testing.T) {
	seen := map[string]bool{}
	for _, m := range conntest.Methods() {
		if result := conntest.ResultType(m.Type); result != nil {
			listFields(result, seen)
		}
	}
	for _, r := range recordings(t) {
		if r.Failure == nil && r.result != nil {
			markFields(reflect.ValueOf(r.result), seen)
		}
	}
	for field, wasSeen := range seen {
		if _, excused := neverSent[field]; wasSeen == excused {
			t.Errorf("%s: seen non-zero is %t, and listed as never sent is %t", field, wasSeen, excused)
		}
	}
	for field := range neverSent {
		if _, exists := seen[field]; !exists {
			t.Errorf("%s is not a result field", field)
		}
	}
}

func isOurStruct(typ reflect.Type) bool {
	return typ.Kind() == reflect.Struct && typ.PkgPath() == reflect.TypeFor[rdmanl.Device]().PkgPath()
}

func listFields(typ reflect.Type, fields map[string]bool) {
	if typ.Kind() == reflect.Slice {
		listFields(typ.Elem(), fields)
	}
	for i := 0; isOurStruct(typ) && i < typ.NumField(); i++ {
		fields[typ.Name()+"."+typ.Field(i).Name] = false
		listFields(typ.Field(i).Type, fields)
	}
}

// markFields takes a pointer to zero as zero.
func markFields(v reflect.Value, seen map[string]bool) {
	for i := 0; v.Kind() == reflect.Slice && i < v.Len(); i++ {
		markFields(v.Index(i), seen)
	}
	for i := 0; isOurStruct(v.Type()) && i < v.NumField(); i++ {
		if field := reflect.Indirect(v.Field(i)); field.IsValid() && !field.IsZero() {
			seen[v.Type().Name()+"."+v.Type().Field(i).Name] = true
			markFields(field, seen)
		}
	}
}
