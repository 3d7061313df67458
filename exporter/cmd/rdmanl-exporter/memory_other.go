//go:build !linux

package main

import "net"

func disableHugePages() {}

func limitUnsent(*net.TCPConn, int) {}
