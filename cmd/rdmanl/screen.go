package main

import (
	"fmt"
	"io"
	"os"
	"strings"
)

// A screen redraws lines in place. It leaves the terminal in its usual modes
// after every frame, so there is nothing to restore however the program ends.
type screen struct {
	out   io.Writer
	rows  func() int // 0 if unknown
	drawn int
}

// newScreen returns nil unless w is a terminal that can move its cursor.
func newScreen(w io.Writer) *screen {
	file, ok := w.(*os.File)
	if !ok || os.Getenv("TERM") == "dumb" {
		return nil
	}
	if _, ok := terminalRows(file); !ok {
		return nil
	}
	return &screen{out: w, rows: func() int {
		rows, _ := terminalRows(file)
		return rows
	}}
}

func (s *screen) draw(lines []string) error {
	const (
		wrapOff, wrapOn = "\x1b[?7l", "\x1b[?7h"
		eraseLine       = "\r\x1b[K"
		eraseBelow      = "\x1b[J"
	)
	// The next frame cannot overwrite a line that wrapped or scrolled off the
	// top, so wrapping is turned off and the table is cut to fit.
	if room := s.rows() - 1; room > 1 && len(lines) > room {
		hidden := len(lines) - room + 1
		lines = append(lines[:room-1:room-1], fmt.Sprintf("and %d more: name the devices to show", hidden))
	}
	var frame strings.Builder
	if s.drawn > 0 {
		fmt.Fprintf(&frame, "\x1b[%dA", s.drawn)
	}
	frame.WriteString(wrapOff)
	for _, line := range lines {
		frame.WriteString(eraseLine + escape(line) + "\n")
	}
	frame.WriteString(wrapOn + eraseBelow)
	s.drawn = len(lines)
	return write(s.out, frame.String())
}
