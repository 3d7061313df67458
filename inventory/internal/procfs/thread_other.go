//go:build !linux

package procfs

// ThreadExists reports true, because only Linux can say that a thread has exited.
func ThreadExists(uint32) bool { return true }
