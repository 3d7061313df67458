//go:build !unix

package files

import "errors"

// IsOpen fails.
func IsOpen(int, string) (bool, error) { return false, errors.ErrUnsupported }
