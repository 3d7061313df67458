package main

import (
	"fmt"
	"os/user"
	"slices"
	"strconv"
	"strings"

	"github.com/rdmanl/rdmanl/inventory"
)

// This file has the columns that several tables share.

// netnsColumns says where each row's device is. It returns no columns if every
// device is in the host's namespace.
func netnsColumns[R any](rows []R, netns func(R) *inventory.NetNS) []column[R] {
	if !slices.ContainsFunc(rows, func(r R) bool { return netns(r) != nil }) {
		return nil
	}
	return []column[R]{
		{"NETNS", left, func(r R) string {
			if ns := netns(r); ns != nil {
				return ns.Path
			}
			return "host"
		}},
		{"NETNS POD", optional, func(r R) string {
			return ifPresent(netns(r), func(ns inventory.NetNS) string { return ns.PodUID })
		}},
	}
}

// processColumns names each row's owner.
func processColumns[R any](owner func(R) inventory.QPOwner) []column[R] {
	return []column[R]{
		{"PID", right, func(r R) string {
			if o := owner(r); o.Kind == inventory.OwnerProcess {
				return strconv.Itoa(o.PID)
			}
			return ""
		}},
		{"COMMAND", left, func(r R) string { return ownerName(owner(r)) }},
	}
}

// ownerName puts a kernel module in brackets, as ps does with kernel threads.
func ownerName(o inventory.QPOwner) string {
	switch o.Kind {
	case inventory.OwnerKernel:
		return "[" + o.Module + "]"
	case inventory.OwnerUnknown:
		return "(unknown)"
	default:
		return o.Command
	}
}

// workloadColumns gives the user, job, container and pod of each row's process.
func workloadColumns[R any](owner func(R) inventory.QPOwner) []column[R] {
	users := make(userNames)
	return []column[R]{
		{"USER", optional, func(r R) string { return ifPresent(owner(r).UID, users.lookup) }},
		{"JOB", optional, func(r R) string { return owner(r).JobID }},
		{"CONTAINER", optional, func(r R) string { return shortContainerID(owner(r).ContainerID) }},
		{"POD", optional, func(r R) string { return owner(r).PodUID }},
	}
}

// shortContainerID gives as many digits as docker does.
func shortContainerID(id string) string {
	if strings.Trim(id, "0123456789abcdef") != "" {
		return id // It is an LXC name or an ECS ID, whose end matters.
	}
	return fmt.Sprintf("%.12s", id)
}

// userNames remembers the names of users, since each lookup reads /etc/passwd or
// asks a directory server.
type userNames map[uint32]string

// lookup gives the number of a user whose name is not known.
func (names userNames) lookup(uid uint32) string {
	if _, ok := names[uid]; !ok {
		names[uid] = fmt.Sprint(uid)
		if u, err := user.LookupId(names[uid]); err == nil {
			names[uid] = u.Username
		}
	}
	return names[uid]
}
