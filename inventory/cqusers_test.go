//go:build linux

package inventory_test

import (
	"fmt"
	"iter"
	"slices"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/holder"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmatest"
	"github.com/rdmanl/rdmanl/verbs"
)

// A cqScene is a device whose objects are built by hand, since no driver that runs in a
// guest has work queues, XRC or hidden QPs. It starts with ib_core's QP 1 and two processes.
// Process 100 has three QPs, and the context, PD and CQ with ID 0. Process 200 has one QP,
// and those with ID 1.
type cqScene struct {
	objects
	t      *testing.T
	host   *inventory.Host
	srqs   []rdmanl.SRQ
	listed bool
	// before, if set, runs before each count of resources and each list of CQs.
	before func(request)
}

const coreCQ = 2

func newCQScene(t *testing.T) *cqScene {
	s := &cqScene{t: t}
	for id, pid := range []uint32{100, 200} {
		id := uint32(id)
		s.contexts = append(s.contexts, rdmanl.Context{ID: id, PID: pid})
		s.pds = append(s.pds, rdmanl.PD{ID: id, CtxN: &id, PID: pid})
		s.cqs = append(s.cqs, rdmanl.CQ{ID: id, CtxN: &id, PID: pid})
	}
	s.addModule("ib_core")
	s.addKernelQP("ib_core", coreCQ)
	s.addQPs(0, 3)
	s.addQPs(1, 1)
	s.host, _ = hostWithObjects(t, inventory.Config{OmitQPStates: true, ProcRoot: busyProcfs(t).Root}, &s.objects)
	s.host.WrapKernel(func(k inventory.Kernel, _ func() error) inventory.Kernel { return sceneKernel{k, s} })
	return s
}

// addModule adds a PD and a CQ, and returns the CQ's ID.
func (s *cqScene) addModule(module string) int {
	s.pds = append(s.pds, rdmanl.PD{ID: uint32(len(s.pds)), KernName: module})
	s.cqs = append(s.cqs, rdmanl.CQ{ID: uint32(len(s.cqs)), KernName: module})
	return len(s.cqs) - 1
}

func (s *cqScene) addKernelQP(module string, cq int) {
	s.qps = append(s.qps, rdmanl.QP{KernName: module})
	s.cqs[cq].Users += 2
}

func (s *cqScene) addQPs(context uint32, n int) {
	for range n {
		s.addQP(context, rdmanl.QPTypeRC, 2)
	}
}

func (s *cqScene) addQP(context uint32, typ rdmanl.QPType, users uint64) {
	s.qps = append(s.qps, rdmanl.QP{PDN: &context, PID: s.contexts[context].PID, Type: uint8(typ)})
	s.cqs[context].Users += users
}

// dropQP destroys the newest QP, which must be of that context.
func (s *cqScene) dropQP(context uint32) {
	s.qps = s.qps[:len(s.qps)-1]
	s.cqs[context].Users -= 2
}

// want calls Owners, and checks each owner's QPs and whether they were listed.
func (s *cqScene) want(qps map[string]int, listed bool) {
	s.t.Helper()
	s.listed = false
	got := make(map[string]int)
	for _, o := range ownersOf(s.t, s.host) {
		test.Equal(s.t, "states", o.QPStates, nil)
		if o.Module != "" && o.QPs > 0 {
			got[o.Module] = o.QPs
		} else if o.QPs > 0 {
			got[fmt.Sprint(o.PID)] = o.QPs
		}
	}
	test.Equal(s.t, "QPs", got, qps)
	test.Equal(s.t, "listed", s.listed, listed)
}

// sceneQPs returns the QPs that a scene starts with, plus one for each owner in more.
func sceneQPs(more ...string) map[string]int {
	qps := map[string]int{"100": 3, "200": 1, "ib_core": 1}
	for _, owner := range more {
		qps[owner]++
	}
	return qps
}

type sceneKernel struct {
	inventory.Kernel
	scene *cqScene
}

func (k sceneKernel) runBefore(r request) {
	if k.scene.before != nil {
		k.scene.before(r)
	}
}

func (k sceneKernel) Resources(rdmanl.ResourcesReq) ([]rdmanl.ResourceCount, error) {
	k.runBefore(getResources)
	return []rdmanl.ResourceCount{{Name: "qp", Curr: uint64(len(k.scene.qps))}, {Name: "srq", Curr: uint64(len(k.scene.srqs))}}, nil
}

func (k sceneKernel) CQsSeq(r rdmanl.CQReq) iter.Seq2[rdmanl.CQ, error] {
	k.runBefore(listCQs)
	return k.Kernel.CQsSeq(r)
}

func (k sceneKernel) QPsSeq(r rdmanl.QPReq) iter.Seq2[rdmanl.QP, error] {
	k.scene.listed = true
	return k.Kernel.QPsSeq(r)
}

func (k sceneKernel) SRQsSeq(rdmanl.SRQReq) iter.Seq2[rdmanl.SRQ, error] {
	return func(yield func(rdmanl.SRQ, error) bool) {
		for _, srq := range k.scene.srqs {
			if !yield(srq, nil) {
				return
			}
		}
	}
}

func TestHandBuiltQPsFromCQs(t *testing.T) {
	id := test.Ptr[uint32]
	for name, c := range map[string]struct {
		change func(*cqScene)
		more   []string
		listed bool
	}{
		"ordinary QPs": {func(*cqScene) {}, nil, false},
		"a CQ for each direction": {func(s *cqScene) {
			s.cqs[0].Users = 3
			s.cqs = append(s.cqs, rdmanl.CQ{ID: 3, CtxN: id(0), PID: 101, Users: 3})
		}, nil, false},
		"a basic SRQ":                    {func(s *cqScene) { s.srqs = []rdmanl.SRQ{{PID: 100}} }, nil, false},
		"too many SRQs to list":          {func(s *cqScene) { s.srqs = make([]rdmanl.SRQ, 257) }, nil, true},
		"an RSS QP with two work queues": {func(s *cqScene) { s.addQP(1, rdmanl.QPTypeRawPacket, 2) }, []string{"200"}, false},
		"an RSS QP with four":            {func(s *cqScene) { s.addQP(1, rdmanl.QPTypeRawPacket, 4) }, []string{"200"}, true},
		"one work queue":                 {func(s *cqScene) { s.cqs[1].Users++ }, nil, true},
		"a hidden QP":                    {func(s *cqScene) { s.cqs[1].Users += 2 }, nil, true},
		"a QP on a hidden CQ":            {func(s *cqScene) { s.qps = append(s.qps, rdmanl.QP{KernName: "hns"}) }, []string{"hns"}, true},
		"an XRC initiator, and another's work queue": {func(s *cqScene) {
			s.addQP(0, rdmanl.QPTypeXRCInitiator, 1)
			s.cqs[1].Users++
		}, []string{"100"}, true},
		"an XRC target with two SRQs": {func(s *cqScene) {
			s.qps = append(s.qps, rdmanl.QP{KernName: "ib_uverbs", Type: uint8(rdmanl.QPTypeXRCTarget)})
			s.srqs = slices.Repeat([]rdmanl.SRQ{{PID: 200, CQN: id(1)}}, 2)
			s.cqs[1].Users += 2
		}, []string{"ib_uverbs"}, true},
		"a context shared after a fork": {func(s *cqScene) {
			s.addQPs(0, 1)
			s.qps[len(s.qps)-1].PID = 200
			s.mrs = []rdmanl.MR{{PDN: id(0), PID: 200}}
		}, []string{"200"}, true},
		"a context that only its QPs show the owner of": {func(s *cqScene) {
			s.contexts[1].PID, s.pds[1].PID, s.cqs[1].PID = 0, 0, exitedThread
		}, nil, true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newCQScene(t)
			c.change(s)
			s.want(sceneQPs(c.more...), c.listed)
			s.want(sceneQPs(c.more...), c.listed)
		})
	}
}

func TestHandBuiltKernelQPsAreListedOnce(t *testing.T) {
	s := newCQScene(t)
	// As on mlx5: a hidden QP and an SRQ take users.
	driver := s.addModule("mlx5_ib")
	s.addKernelQP("mlx5_ib", driver)
	s.cqs[driver].Users += 2
	s.cqs[coreCQ].Users++
	s.srqs = []rdmanl.SRQ{{KernName: "mlx5_ib", CQN: test.Ptr(uint32(driver))}}
	s.want(sceneQPs("mlx5_ib"), true)
	s.addQPs(1, 1)
	s.want(sceneQPs("mlx5_ib", "200"), false)

	// NVMe takes a CQ from ib_core's pool, and has rdma_cm make the QP.
	s.addModule("nvme_rdma")
	s.addKernelQP("rdma_cm", s.addModule("ib_core"))
	s.want(sceneQPs("mlx5_ib", "200", "rdma_cm"), true)
	s.want(sceneQPs("mlx5_ib", "200", "rdma_cm"), false)
}

func TestHandBuiltPooledCQIsNotOfCore(t *testing.T) {
	s := newCQScene(t)
	s.addModule("nvme_rdma")
	s.addKernelQP("rdma_cm", s.addModule("ib_core"))
	s.want(sceneQPs("rdma_cm"), true)
}

func TestHandBuiltQPThatLacksACQIsRemembered(t *testing.T) {
	s := newCQScene(t)
	s.addQP(0, rdmanl.QPTypeXRCInitiator, 1)
	s.addQP(0, rdmanl.QPTypeXRCInitiator, 1)
	s.want(sceneQPs("100", "100"), true)
	s.cqs[1].Users += 2 // The errors now cancel.
	s.want(sceneQPs("100", "100"), true)
}

func TestHandBuiltChurnNeedsNoList(t *testing.T) {
	t.Run("growth", func(t *testing.T) {
		s := newCQScene(t)
		s.before = func(request) { s.addQPs(1, 1) }
		s.want(sceneQPs("200", "200", "200"), false)
	})
	t.Run("a replacement around the first count", func(t *testing.T) {
		s, counts := newCQScene(t), 0
		s.before = func(r request) {
			if r == getResources {
				if counts++; counts == 1 {
					s.dropQP(1)
				}
			} else if s.cqs[1].Users == 0 {
				s.addQPs(1, 1)
			}
		}
		s.want(sceneQPs(), false)
	})
	t.Run("a new process", func(t *testing.T) {
		s := newCQScene(t)
		s.dropQP(1)
		s.contexts, s.cqs[1].PID, s.cqs[1].CtxN = s.contexts[:1], 100, test.Ptr[uint32](0)
		s.pds[1] = rdmanl.PD{ID: 1, PID: 100, CtxN: test.Ptr[uint32](0)}
		s.before = func(r request) {
			if r == getResources {
				s.cqs = append(s.cqs, rdmanl.CQ{ID: 3, CtxN: test.Ptr[uint32](7), PID: 201, Users: 2})
				s.qps = append(s.qps, rdmanl.QP{PID: 201})
			}
		}
		s.want(sceneQPs(), false)
	})
}

func TestHandBuiltChurnHidesNoKnownMismatch(t *testing.T) {
	s := newCQScene(t)
	s.cqs[0].Users += 2
	s.want(sceneQPs(), true)
	s.before = func(request) { s.addQPs(1, 1) }
	s.want(sceneQPs("200", "200", "200"), true)

	s.before = nil
	s.cqs[0].Users -= 2
	s.want(sceneQPs("200", "200", "200"), false)
}

func TestHandBuiltMismatchOfTheKernelIsForgotten(t *testing.T) {
	s := newCQScene(t)
	s.cqs[coreCQ].Users += 2 // a hidden QP, which the first call mistakes for a second QP of ib_core
	s.want(sceneQPs(), true)
	s.before = func(request) { s.addQPs(1, 1) }
	s.want(sceneQPs("200", "200", "200"), false)
}

func TestHandBuiltMismatchBeyondChurnIsListed(t *testing.T) {
	s := newCQScene(t)
	s.cqs[0].Users += 4
	s.before = func(r request) {
		if r == listCQs && s.cqs[1].Users == 2 {
			s.addQPs(1, 1)
		}
	}
	s.want(sceneQPs("200"), true)
}

// countingHost returns a Host that omits states, and a count of the QPs that it has listed.
func countingHost(t *testing.T, dev *rdmatest.Device) (*inventory.Host, *int) {
	h, listed := openHost(t, inventory.Config{Filter: only(dev.Name), OmitQPStates: true}), new(int)
	spyOn(h, func(op string, _ uint32) {
		if op == "QP" {
			*listed++
		}
	})
	return h, listed
}

func TestOwnersWithoutStates(t *testing.T) {
	dev := rdmatest.New(t)
	holder.Start(t, dev, "large", 30, 1).AddOrphans(t, 20, 0)
	holder.Start(t, dev, "small", 3, 2)
	dev.Hold(t, rdmatest.SRQs, 2)
	pd := test.Must(dev.Open(t).AllocPD())(t)
	test.Must(pd.CreateQP(verbs.QPConfig{}))(t) // with two CQs of its own
	listing := openHost(t, inventory.Config{Filter: only(dev.Name)})
	counting, listed := countingHost(t, dev)
	compare := func(wantListed int) {
		t.Helper()
		want := ownersOf(t, listing)
		for i := range want {
			want[i].QPStates = nil
		}
		test.Equal(t, "owners", ownersOf(t, counting), want)
		test.Equal(t, "QPs listed", *listed, wantListed)
	}
	compare(0)
	holder.Start(t, dev, "known by its QPs", 5, 0)
	compare(1 + 50 + 3 + 1 + 5)
}

func TestOwnersWithoutStatesUnderChurn(t *testing.T) {
	const lasting = 200
	dev := rdmatest.New(t)
	holder.Start(t, dev, "lasting", lasting, 1)
	pd := test.Must(dev.Open(t).AllocPD())(t)
	h, listed := countingHost(t, dev)
	// A QP comes or goes before each count, so that the count never equals the first reading.
	var qp *verbs.QP
	h.WrapKernel(func(k inventory.Kernel, _ func() error) inventory.Kernel {
		return spy{k, func(op string, _ uint32) {
			var err error
			if op == "Resources" && qp == nil {
				qp, err = pd.CreateQP(verbs.QPConfig{})
			} else if op == "Resources" {
				qp, err = nil, qp.Close()
			}
			test.ErrorIs(t, "churn", err, nil)
		}}
	})
	for call := range 6 {
		owners := ownersOf(t, h)
		test.Equal(t, "lasting QPs", owners[0].QPs, lasting)
		sum := 0
		for _, o := range owners {
			sum += o.QPs
		}
		test.Equal(t, "all QPs", sum, 1+lasting+(call+1)%2)
	}
	test.Equal(t, "QPs listed", *listed, 0)
}
