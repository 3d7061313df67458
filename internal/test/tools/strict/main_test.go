package main

import (
	"strings"
	"testing"
)

func TestJudge(t *testing.T) {
	const (
		start   = `{"Action":"start","Package":"p"}` + "\n"
		passes  = `{"Action":"pass","Package":"p","Test":"TestA"}` + "\n"
		says    = `{"Action":"output","Package":"p","Test":"TestB","Output":"the reason\n"}` + "\n"
		ends    = `{"Action":"pass","Package":"p"}` + "\n"
		noTests = `{"Action":"skip","Package":"q"}` + "\n"
	)
	for _, tt := range []struct {
		name, in string
		ok       bool
		prints   string
	}{
		{"pass", start + passes + ends + noTests, true, "1 passed, 0 failed, 0 skipped"},
		{"skip", start + passes + says + `{"Action":"skip","Package":"p","Test":"TestB"}` + "\n" + ends, false, "the reason"},
		{"fail", start + passes + says + `{"Action":"fail","Package":"p","Test":"TestB"}` + "\n" + ends, false, "the reason"},
		{"no verdict", start + passes + says + ends, false, "the reason"},
		{"cut short", start + passes, false, "1 failed"},
		{"no test", start + ends, false, "0 passed"},
		{"no test in one package", start + passes + ends + `{"Action":"pass","Package":"r"}`, false, "r\tran no test"},
		{"nothing", "", false, "0 passed"},
		{"build", passes + `{"Action":"build-output","Output":"bad syntax\n"}` + "\n" + `{"Action":"build-fail"}`, false, "bad syntax"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			var out strings.Builder
			if ok := judge(strings.NewReader(tt.in), &out); ok != tt.ok || !strings.Contains(out.String(), tt.prints) {
				t.Errorf("judge = %t and printed %q, want %t and %q", ok, &out, tt.ok, tt.prints)
			}
		})
	}
}
