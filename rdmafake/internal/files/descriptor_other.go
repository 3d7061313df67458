//go:build !unix

package files

import "errors"

// IsOpen always fails, since only Unix has fstat.
func IsOpen(int, string) (bool, error) { return false, errors.ErrUnsupported }
