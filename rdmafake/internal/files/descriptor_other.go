//go:build !unix

package files

import "errors"

// These always fail, since only Unix has fstat.

func idOfDescriptor(int) (fileID, error) { return fileID{}, errors.ErrUnsupported }
func idOfPath(string) (fileID, error)    { return fileID{}, errors.ErrUnsupported }
