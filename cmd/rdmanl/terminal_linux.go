package main

import (
	"os"

	"golang.org/x/sys/unix"
)

// terminalRows reports false if file is no terminal. A serial line has 0 rows.
func terminalRows(file *os.File) (int, bool) {
	size, err := unix.IoctlGetWinsize(int(file.Fd()), unix.TIOCGWINSZ)
	if err != nil {
		return 0, false
	}
	return int(size.Row), true
}
