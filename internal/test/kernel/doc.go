// Package kernel holds the tests of package rdmanl that need a real kernel. They
// run in rdmavm guests, and record the fixtures in the root's testdata.
package kernel
