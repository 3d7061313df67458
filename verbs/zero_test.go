package verbs_test

import (
	"context"
	"fmt"
	"os"
	"reflect"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/verbs"
)

var objects = []any{
	new(verbs.AH), new(verbs.CQ), new(verbs.Context), new(verbs.MR), new(verbs.MW), new(verbs.PD), new(verbs.QP), new(verbs.SRQ),
}

func TestZeroObjectsBehaveAsClosed(t *testing.T) {
	receivers := map[string]reflect.Value{
		"zero Batch":           reflect.ValueOf(verbs.Batch{}),
		"a batch of a nil QP":  reflect.ValueOf((*verbs.QP)(nil).Start().Send(1)),
		"a batch of a zero QP": reflect.ValueOf(new(verbs.QP).Start().Send(1)),
	}
	for _, object := range objects {
		receivers[fmt.Sprintf("zero %T", object)] = reflect.ValueOf(object)
		receivers[fmt.Sprintf("nil %T", object)] = reflect.Zero(reflect.TypeOf(object))
	}
	for name, receiver := range receivers {
		for i := range receiver.NumMethod() {
			t.Run(name+"."+receiver.Type().Method(i).Name, func(t *testing.T) {
				for _, result := range callWithZeros(t, receiver.Method(i)) {
					if result.Type() == reflect.TypeFor[error]() {
						err, _ := result.Interface().(error)
						test.ErrorIs(t, "the error", err, os.ErrClosed)
					}
				}
			})
		}
	}
}

func callWithZeros(t *testing.T, method reflect.Value) []reflect.Value {
	var args []reflect.Value
	for i := range method.Type().NumIn() {
		arg := reflect.Zero(method.Type().In(i))
		if arg.Type() == reflect.TypeFor[context.Context]() {
			arg = reflect.ValueOf(verbs.Deadline(t))
		}
		args = append(args, arg)
	}
	if method.Type().IsVariadic() {
		return method.CallSlice(args)
	}
	return method.Call(args)
}
