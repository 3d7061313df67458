//go:build !linux

package procfs

import "io/fs"

// ThreadExists reports true, because only Linux can say that a thread has exited.
func ThreadExists(uint32) bool { return true }

func effectiveCapabilities() uint32 { return 0 }

// HasSeccompFilter reports false.
func HasSeccompFilter() bool { return false }

func inodeOf(fs.FileInfo) uint64 { return 0 }
