package main

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/rdmanl/rdmanl/inventory"
)

// scaled returns a value in about three digits, and the prefix of its unit.
func scaled(value, base float64, prefixes ...string) (digits, prefix string) {
	for _, next := range prefixes {
		if value < 999.5 {
			break
		}
		value, prefix = value/base, next
	}
	decimals := 0
	switch {
	case value < 9.995:
		decimals = 2
	case value < 99.95:
		decimals = 1
	}
	digits = strconv.FormatFloat(value, 'f', decimals, 64)
	if decimals > 0 {
		digits = strings.TrimSuffix(strings.TrimRight(digits, "0"), ".")
	}
	return digits, prefix
}

var decimalPrefixes = []string{"k", "M", "G", "T", "P", "E"}

// formatBytes gives "1.5 MiB".
func formatBytes(n uint64) string {
	digits, prefix := scaled(float64(n), 1024, "Ki", "Mi", "Gi", "Ti", "Pi", "Ei")
	return digits + " " + prefix + "B"
}

// formatBitRate gives "2.5 Gb/s", the unit in which links are sold.
func formatBitRate(bitsPerSecond float64) string {
	digits, prefix := scaled(bitsPerSecond, 1000, decimalPrefixes...)
	return digits + " " + prefix + "b/s"
}

// formatCount gives "12.3k".
func formatCount(n float64) string {
	digits, prefix := scaled(n, 1000, decimalPrefixes...)
	return digits + prefix
}

// formatDevice names a device in a sentence: "mlx5_0" in the host's namespace, and
// "mlx5_0 in /run/netns/a (pod UID)" in another.
func formatDevice(name string, netns *inventory.NetNS) string {
	switch {
	case netns == nil:
		return name
	case netns.PodUID != "":
		return fmt.Sprintf("%s in %s (pod %s)", name, netns.Path, netns.PodUID)
	}
	return name + " in " + netns.Path + unlessZero(" (container %s)", shortContainerID(netns.ContainerID))
}

// unlessZero formats a value, and gives "" for its type's zero.
func unlessZero[T comparable](format string, value T) string {
	var zero T
	if value == zero {
		return ""
	}
	return fmt.Sprintf(format, value)
}

// errorText gives "" for nil.
func errorText(err error) string { return unlessZero("%v", err) }

// ifPresent formats what p points to, and gives "" for nil.
func ifPresent[T any](p *T, format func(T) string) string {
	if p == nil {
		return ""
	}
	return format(*p)
}
