package main

import (
	"os"

	"golang.org/x/sys/unix"
)

// terminalRows returns the terminal's height, or false if file is not a terminal.
// A serial line reports a height of 0.
func terminalRows(file *os.File) (int, bool) {
	size, err := unix.IoctlGetWinsize(int(file.Fd()), unix.TIOCGWINSZ)
	if err != nil {
		return 0, false
	}
	return int(size.Row), true
}
