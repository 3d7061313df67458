// Package rdmatest gives Go tests software RDMA devices, in the manner of
// net/http/httptest.
//
//	func TestTraffic(t *testing.T) {
//		dev := rdmatest.New(t) // active, and removed when the test ends
//		dev.Send(t, 10, 4096)
//		// Look at dev.Name or dev.Index with the code under test.
//	}
//
// [NewPair] gives two hosts, joined by a [Link] that can go down, delay packets and
// lose them. [Device.Start] runs a server there, and fails the test if it dies.
// [Device.CheckLeaks] fails a test that leaves RDMA objects behind.
//
// [NewCard] imitates an mlx5 or EFA card on the PCI bus, with VFs, and [NewPod] and [ExclusiveMode]
// give it to a pod. Cards need `rdmavm -cards`, and carry no traffic.
//
// A device needs Linux with the rdma_rxe (or siw), ib_uverbs and dummy modules,
// and CAP_NET_ADMIN. Where one of them is missing, the test is skipped with the
// reason. To run it anyway, boot a stock kernel in QEMU:
//
//	go test -exec rdmavm ./...
//
// There, a test that lacks only a flag of rdmavm fails, and names the flag.
//
// With RDMATEST_REQUIRE=1 in the environment the test fails instead of skipping,
// so that CI cannot pass without running it. With RDMATEST_REQUIRE=0 it skips even
// in the virtual machine.
//
// Functions that take a [TB] end the test when they fail, so call them from the
// test's goroutine. Tests in one process or in several can run in parallel.
//
// The first pair, pod or program starts the test's executable again, as a process that removes
// the devices and kills their programs if the test binary dies. It takes over during package
// initialization, so the init functions of some of your packages may run there first.
package rdmatest
