// Package nldev exports the kernel's command and attribute numbers to the packages
// that imitate the kernel. They are generated from const.go of package rdmanl.
package nldev

//go:generate go test -run TestGenerated -update
