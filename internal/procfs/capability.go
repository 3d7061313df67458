package procfs

// A Capability is one of Linux's privileges.
type Capability struct {
	Name   string
	number uint
}

// The capabilities that it takes to enter network namespaces, and to find them.
var (
	CapSysAdmin  = Capability{"CAP_SYS_ADMIN", 21}
	CapSysPtrace = Capability{"CAP_SYS_PTRACE", 19}
)

// Held reports whether the calling thread has the capability in its own user namespace.
func (c Capability) Held() bool { return effectiveCapabilities()>>c.number&1 == 1 }
