//go:build !unix

package files

import "errors"

// IsDescriptorOf always fails, since only Unix has fstat.
func IsDescriptorOf(int, string) (bool, error) { return false, errors.ErrUnsupported }
