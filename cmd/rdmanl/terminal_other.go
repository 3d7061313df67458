//go:build !linux

package main

import "os"

func terminalRows(*os.File) (int, bool) { return 0, false }
