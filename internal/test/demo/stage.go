package main

import (
	"fmt"
	"os"
)

// A stage is an rdmatest.TB for a program that is not a test.
type stage struct{ cleanups []func() }

func (*stage) Helper()                            {}
func (s *stage) Cleanup(f func())                 { s.cleanups = append(s.cleanups, f) }
func (*stage) Logf(format string, args ...any)    { fmt.Fprintf(os.Stderr, format+"\n", args...) }
func (s *stage) Errorf(format string, a ...any)   { s.Fatalf(format, a...) }
func (s *stage) Skipf(format string, args ...any) { s.Fatalf(format, args...) }

func (s *stage) Fatalf(format string, args ...any) {
	s.Logf("demo: "+format, args...)
	s.end()
	os.Exit(1)
}

func (s *stage) check(err error) {
	if err != nil {
		s.Fatalf("%v", err)
	}
}

// end runs the clean-ups, last first.
func (s *stage) end() {
	for len(s.cleanups) > 0 {
		last := len(s.cleanups) - 1
		cleanup := s.cleanups[last]
		s.cleanups = s.cleanups[:last]
		cleanup()
	}
}
