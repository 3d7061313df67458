package sysfs

import (
	"math"
	"strconv"
	"strings"
)

func PortPath(port uint32) string { return "ports/" + strconv.FormatUint(uint64(port), 10) + "/" }

// ParseRate turns "2.5 Gb/sec (1X SDR)" into bits per second.
func ParseRate(text string) *uint64 {
	number, _, found := strings.Cut(text, " Gb/sec")
	gigabits, err := strconv.ParseFloat(number, 64)
	if plausible := gigabits >= 0.001 && gigabits < 1e9; !found || err != nil || !plausible {
		return nil
	}
	return &[]uint64{uint64(math.Round(gigabits * 1e9))}[0]
}

// FindIPoIB looks among the netdevs of the same card, since netlink does not
// tie IPoIB interfaces to ports.
func FindIPoIB(home *Dir, port uint32) (name string, index uint32) {
	const arphrdInfiniBand = "32"
	for _, name := range home.List("device/net") {
		path := "device/net/" + name + "/"
		fromZero, ok := home.Number(path + "dev_port")
		if !ok || fromZero+1 != uint64(port) || home.Text(path+"type") != arphrdInfiniBand {
			continue
		}
		// The child interface of a partition links to its parent.
		index, ok := home.Number(path + "ifindex")
		if parent, _ := home.Number(path + "iflink"); ok && parent == index {
			return name, uint32(index)
		}
	}
	return "", 0
}

// ReadStandardCounters leaves out files that fail or hold text, such as
// "N/A (no PMA)": drivers answer so for what they do not count.
func ReadStandardCounters(step func() error, home *Dir, port uint32) map[string]uint64 {
	files := home.Open(PortPath(port) + "counters")
	if files == nil {
		return nil
	}
	defer files.Close()
	names := files.Names()
	counters := make(map[string]uint64, len(names))
	for _, name := range names {
		if step() != nil {
			return nil
		}
		if value, ok := files.Number(name); ok {
			counters[name] = value
		}
	}
	if len(counters) == 0 {
		return nil
	}
	return counters
}
