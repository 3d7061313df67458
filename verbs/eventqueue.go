package verbs

import (
	"container/list"
	"slices"
)

// maxEqualEvents is how many events of one type an object, or the port, can have
// waiting.
const maxEqualEvents = 100

// An eventQueue holds the asynchronous events that NextEvent has not returned yet.
// Its size is bounded by the number of open objects. The zero value is empty.
type eventQueue struct {
	all list.List // of queuedEvent, oldest first
	// byObject has each object's elements of all, oldest first, so that closing an
	// object need not search the events of the others.
	byObject map[uint64][]*list.Element
}

type queuedEvent struct {
	Event
	object uint64 // the id of the object that it concerns, or 0 for the port and the device
}

// push adds an event. If the object has maxEqualEvents of that type already, push
// drops the oldest of them, so that the last event still gives the present state.
func (q *eventQueue) push(event Event, object uint64) {
	queued := queuedEvent{event, object}
	var oldest *list.Element
	equal := 0
	for _, e := range slices.Backward(q.byObject[object]) {
		if e.Value == queued {
			oldest = e
			equal++
		}
	}
	if equal == maxEqualEvents {
		q.remove(oldest)
	}
	if q.byObject == nil {
		q.byObject = map[uint64][]*list.Element{}
	}
	q.byObject[object] = append(q.byObject[object], q.all.PushBack(queued))
}

// pop takes the oldest event, if there is one.
func (q *eventQueue) pop() (Event, bool) {
	if q.all.Len() == 0 {
		return Event{}, false
	}
	return q.remove(q.all.Front()), true
}

func (q *eventQueue) remove(e *list.Element) Event {
	queued, _ := q.all.Remove(e).(queuedEvent)
	q.byObject[queued.object] = slices.DeleteFunc(q.byObject[queued.object], func(other *list.Element) bool { return other == e })
	return queued.Event
}

// forget drops the events of an object.
func (q *eventQueue) forget(object uint64) {
	for _, e := range q.byObject[object] {
		q.all.Remove(e)
	}
	delete(q.byObject, object)
}
