package sysfs

import (
	"cmp"
	"errors"
	"math"
	"strconv"
	"strings"
	"syscall"
)

func portPath(port uint32, file string) string {
	return "ports/" + strconv.FormatUint(uint64(port), 10) + "/" + file
}

// A LinkLayer is the text of a port's link_layer file.
type LinkLayer string

// The link layers that link_layer_show knows. For any other it says "Unknown".
const (
	InfiniBand LinkLayer = "InfiniBand"
	Ethernet   LinkLayer = "Ethernet"
)

// LinkLayer reads ports/N/link_layer.
func (d *Device) LinkLayer(port uint32) (LinkLayer, error) {
	text, err := d.dir.text(portPath(port, "link_layer"))
	return LinkLayer(text), err
}

// Rate reads ports/N/rate, in bits per second. Zero means that there is none.
func (d *Device) Rate(port uint32) (uint64, error) {
	path := portPath(port, "rate")
	// rate_show gives EINVAL if the driver reports no link width.
	text, err := d.dir.text(path, syscall.EINVAL)
	if text == "" {
		return 0, err
	}
	rate, ok := parseRate(text)
	if !ok {
		return 0, d.dir.malformed(path, text)
	}
	return rate, nil
}

// parseRate turns "2.5 Gb/sec (1X SDR)" into bits per second.
func parseRate(text string) (uint64, bool) {
	number, _, found := strings.Cut(text, " Gb/sec")
	gigabits, err := strconv.ParseFloat(number, 64)
	if inRange := gigabits >= 0 && gigabits < 1e9; !found || err != nil || !inRange {
		return 0, false
	}
	return uint64(math.Round(gigabits * 1e9)), true
}

// IPoIB returns a port's IPoIB interface, or "" if it has none. Netlink does not
// tie those to ports, so it looks among the netdevs of the same card.
func (d *Device) IPoIB(port uint32) (name string, index uint32, _ error) {
	const arphrdInfiniBand = 32
	names, err := d.dir.list("device/net")
	for _, name := range names {
		var failure error
		complete := true
		attribute := func(file string) uint64 {
			// For a netdev that is being removed, netdev_show gives EINVAL and kernfs ENODEV.
			n, found, err := d.dir.number("device/net/"+name+"/"+file, 32, syscall.EINVAL, syscall.ENODEV)
			complete, failure = complete && found, cmp.Or(failure, err)
			return n
		}
		// dev_port counts from 0. The iflink of a partition's interface is its parent.
		if attribute("type") == arphrdInfiniBand && attribute("dev_port")+1 == uint64(port) {
			if index := attribute("ifindex"); index == attribute("iflink") && complete {
				return name, uint32(index), nil
			}
		}
		err = cmp.Or(err, failure)
	}
	return "", 0, err
}
