// Package wholelist turns dumps that can skip and repeat entries into a list
// that holds every lasting object once. An object is lasting if it exists for
// the whole of the call. The package deals in IDs alone: a [Source] does the
// talking to the kernel. It can make a pass, which is one dump of the table, or a
// get, which is a request for the one object with a given ID.
//
// # The problem
//
// The kernel keeps objects in a table sorted by ID, and a dump sends them in
// several messages. Between two messages it remembers only a position: how many
// objects it has passed (res_get_common_dumpit in nldev.c). If an object before
// that position is destroyed, the rest move up and one is skipped. If one is
// inserted there, an entry is sent twice. The kernel reports neither.
//
// # The argument
//
// Each message is filled by one walk in order of ID. So a message has no holes:
// every lasting object between its first and its last entry is in it. We say
// that the message covers that range. The first message also covers all lower
// IDs. An object can be missed only in a gap: between two messages, at what we
// call a seam, or after the last one. The list is whole once no gap is left.
//
// A gap is closed in one of these ways, cheapest first:
//
//  1. The IDs on the two sides of a seam are consecutive, so there is no gap.
//  2. The last message had room for another entry. The kernel stopped because
//     the table ended, so all higher IDs are covered. If the table keeps growing,
//     the third message that is far from full is taken as the last.
//  3. The gap is narrow: it holds few enough IDs to make a get for each. An ID
//     is covered if there is no such object, or if the answer goes into the list.
//     Two answers cannot go there. For a QP that has no port, the kernel says only
//     that it exists. And a QP that may be a driver's private one is described by
//     a get even if dumps hide it. Such IDs are left to another pass.
//  4. Another pass is made, with its seams in other places, so that its messages
//     cover the gaps of the passes before it. It ends as soon as they have.
//  5. A pass lists again every entry of the pass before it. Then none of those
//     was destroyed during the earlier pass, and only that causes a skip. So the
//     earlier pass was whole, whatever its gaps.
//
// An entry in a range that is already covered is a repeat, or was made during
// the call. Either way it can be dropped, so no set of reported IDs is needed.
//
// # An example
//
// The table holds 10, 11, 12, 15, 16 and 20, and a message holds three entries.
//
//	pass 1   message: 10 11 12     covers 0-12
//	         11 is destroyed, so resuming after three objects starts at 16
//	         message: 16 20        had room for more, so covers 16 and above
//	         the gap is 13-15
//	gets     13 and 14 do not exist, and 15 is listed
//
// If 15 is a QP without a port, the get shows only that it exists:
//
//	pass 2   message: 10           a smaller first message moves the seam
//	         message: 12 15 16     covers the gap, and only 15 is new
//
// The package's examples run both.
//
// # The length of a list
//
// A list should hold no more than the objects that were alive at the start, plus
// those made during the first pass and the gets that follow it. A later pass lists
// whatever it finds in a gap, because it cannot tell a new object from one that was
// skipped. So the aim is to leave no free ID in a gap, where a new object could
// take it.
//
// In a narrow gap, the gets have covered every free ID. A wide gap has too many IDs
// for that, but the kernel mostly gives out IDs in rising order, so new objects
// appear at the start of the gap after the last entry. Before a further pass, gets
// are therefore made for the first IDs of the widest gap. Those that are free are
// then covered, and the objects that take them later are left out.
//
// # Limits
//
// Two losses cannot be detected, and each needs the same bad timing more than
// once. Rule 2 is fooled if an entry is far larger than the others and is skipped
// each time. Rule 5 is fooled if an ID is destroyed and made again between two
// passes whose seams could not be moved.
//
// A list can exceed the length given above if new objects take IDs in a wide gap
// other than the widest, or beyond the IDs that were asked for in advance. It can
// also do so if gets fail, or if none is made, as with [Traits.OnePerMessage] and
// after [ErrRestart].
package wholelist
