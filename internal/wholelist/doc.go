// Package wholelist turns dumps that can skip and repeat entries into a list
// that holds every lasting object once. An object is lasting if it exists for
// the whole of the call. The package deals in IDs alone: a [Source] does the
// talking to the kernel.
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
//     the table ended, so all higher IDs are covered.
//  3. The gaps hold few IDs. Each is asked for with a get.
//     "No such object" covers the ID, and so does an answer that can be listed.
//     Not all can: a get cannot describe a QP that has no port, and it does
//     describe one that dumps hide.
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
// those made during the first pass and its gets. After those gets, a narrow
// gap has only IDs that were in use, so a later pass adds nothing new there.
//
// That leaves wide gaps, and above all the one after the last entry, where the
// kernel puts new objects. So before a further pass the IDs that come next are
// asked for. Those that are free are covered, and the objects that get them later are
// left out.
//
// # Limits
//
// Two losses cannot be detected, and each needs the same bad timing more than
// once. Rule 2 is fooled if an entry is far larger than the others and is skipped
// each time. Rule 5 is fooled if an ID is destroyed and made again between two
// passes whose seams could not be moved.
//
// A later pass cannot tell a new object in a wide gap from one that was skipped, and
// must list both. So a list can be longer than said above if IDs are given out in
// some other wide gap, or beyond those that were asked for. It can also be longer where
// gets fail or none is made: with [Traits.OnePerMessage], and after [ErrRestart].
package wholelist
