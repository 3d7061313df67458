package platform

import "golang.org/x/sys/unix"

func (n realNamespace) Cookie() (cookie uint64) {
	_ = n.Enter(func() error { // A failure leaves the cookie unknown.
		fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_ROUTE)
		if err != nil {
			return err
		}
		defer unix.Close(fd)
		cookie, err = unix.GetsockoptUint64(fd, unix.SOL_SOCKET, unix.SO_NETNS_COOKIE)
		return err
	})
	return cookie
}
