package sysfs

import (
	"cmp"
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

// A Rate is the content of a port's rate file, such as "400 Gb/sec (4X NDR)".
type Rate struct {
	BitsPerSecond uint64
	Width         int
	Speed         string
}

// Rate reads ports/N/rate. Zero means that there is none.
func (d *Device) Rate(port uint32) (Rate, error) {
	path := portPath(port, "rate")
	// rate_show gives EINVAL if the driver reports no link width.
	text, err := d.dir.text(path, syscall.EINVAL)
	if text == "" {
		return Rate{}, err
	}
	rate, ok := parseRate(text)
	if !ok {
		return Rate{}, d.dir.malformed(path, text)
	}
	return rate, nil
}

func parseRate(text string) (rate Rate, ok bool) {
	if rate.BitsPerSecond, ok = parseGiga(text, " Gb/sec"); !ok {
		return Rate{}, false
	}
	_, lanes, found := strings.Cut(text, " (")
	if !found {
		return rate, true
	}
	width, speed, _ := strings.Cut(strings.TrimSuffix(lanes, ")"), "X")
	n, err := strconv.ParseUint(width, 10, 8)
	rate.Width, rate.Speed = int(n), strings.TrimSpace(speed)
	return rate, err == nil
}

// parseGiga returns the number before a unit, times 10⁹.
func parseGiga(text, unit string) (uint64, bool) {
	number, _, found := strings.Cut(text, unit)
	giga, err := strconv.ParseFloat(number, 64)
	if inRange := giga >= 0 && giga < 1e9; !found || err != nil || !inRange {
		return 0, false
	}
	return uint64(math.Round(giga * 1e9)), true
}

// A Netdev is a network interface in the namespace that sysfs was mounted in.
type Netdev struct {
	Name  string
	Index uint32
	Up    *bool // the administrative state, or nil if sysfs does not say
}

// IPoIB returns a port's main IPoIB interface, or else its first partition by name, or else
// nil. Netlink does not tie those to ports, so it looks among the netdevs of the same card.
func (d *Device) IPoIB(port uint32) (found *Netdev, _ error) {
	const arphrdInfiniBand, iffUp = 32, 0x1
	names, err := d.dir.list("device/net")
	for _, name := range names {
		complete := true
		attribute := func(file string) uint64 {
			// For a netdev that is being removed, netdev_show gives EINVAL and kernfs ENODEV.
			n, ok, failure := d.dir.number("device/net/"+name+"/"+file, 32, syscall.EINVAL, syscall.ENODEV)
			complete, err = complete && ok, cmp.Or(err, failure)
			return n
		}
		// dev_port counts from 0.
		if attribute("type") != arphrdInfiniBand || attribute("dev_port")+1 != uint64(port) {
			continue
		}
		// The iflink of a partition is its parent's index.
		if index, iflink := attribute("ifindex"), attribute("iflink"); complete && (found == nil || index == iflink) {
			found = &Netdev{Name: name, Index: uint32(index)}
		}
	}
	if found == nil || err != nil {
		return nil, err
	}
	flags, shown, err := d.dir.hex("device/net/"+found.Name+"/flags", 32, syscall.EINVAL, syscall.ENODEV)
	if up := flags&iffUp != 0; shown {
		found.Up = &up
	}
	return found, err
}

// hex is number for an attribute such as "0x8001".
func (d *dir) hex(path string, bits int, none ...error) (n uint64, found bool, _ error) {
	text, err := d.text(path, none...)
	if text == "" {
		return 0, false, err
	}
	if n, err = strconv.ParseUint(strings.TrimPrefix(text, "0x"), 16, bits); err != nil {
		return 0, false, d.malformed(path, text)
	}
	return n, true, nil
}

// PKeys returns every slot of a port's partition table, or nil if sysfs shows none. It calls
// step before each, and stops if that fails.
func (d *Device) PKeys(port uint32, step func() error) ([]uint16, error) {
	files, err := d.dir.list(portPath(port, "pkeys"))
	if err != nil {
		return nil, err
	}
	var keys []uint16
	for index := range files { // They are named 0, 1, 2 and so on.
		if err := step(); err != nil {
			return nil, err
		}
		key, _, err := d.dir.hex(portPath(port, "pkeys/"+strconv.Itoa(index)), 16)
		if err != nil {
			return nil, err
		}
		keys = append(keys, uint16(key))
	}
	return keys, nil
}
