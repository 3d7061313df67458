package conntest

import (
	"iter"
	"slices"

	"github.com/rdmanl/rdmanl"
)

// A Lister returns the IDs of one list.
type Lister func(c *rdmanl.Conn, dev uint32) ([]uint32, error)

// IDs returns the ID of each value.
func IDs[T any](all []T, id func(T) uint32) (ids []uint32) {
	for _, v := range all {
		ids = append(ids, id(v))
	}
	return ids
}

// ListCQs makes a Lister of a method that lists CQs.
func ListCQs(list func(*rdmanl.Conn, rdmanl.CQReq) ([]rdmanl.CQ, error)) Lister {
	return func(c *rdmanl.Conn, dev uint32) ([]uint32, error) {
		all, err := list(c, rdmanl.CQReq{DevIndex: dev})
		return IDs(all, func(cq rdmanl.CQ) uint32 { return cq.ID }), err
	}
}

// ListQPs makes a Lister of a method that lists QPs.
func ListQPs(list func(*rdmanl.Conn, rdmanl.QPReq) ([]rdmanl.QP, error)) Lister {
	return func(c *rdmanl.Conn, dev uint32) ([]uint32, error) {
		all, err := list(c, rdmanl.QPReq{DevIndex: dev})
		return IDs(all, func(qp rdmanl.QP) uint32 { return qp.QPN }), err
	}
}

// Collected turns an iterator into a list.
func Collected[Req, T any](seq func(*rdmanl.Conn, Req) iter.Seq2[T, error]) func(*rdmanl.Conn, Req) ([]T, error) {
	return func(c *rdmanl.Conn, req Req) (all []T, err error) {
		for v, err := range seq(c, req) {
			if err != nil {
				return all, err
			}
			all = append(all, v)
		}
		return all, nil
	}
}

// CountFaults counts the lasting IDs that a list lacks, and the IDs that it repeats.
func CountFaults(listed, lasting []uint32) (lost, repeated int) {
	sorted := slices.Sorted(slices.Values(listed))
	for _, id := range lasting {
		if _, found := slices.BinarySearch(sorted, id); !found {
			lost++
		}
	}
	return lost, len(sorted) - len(slices.Compact(sorted))
}
