package verbs

import "testing"

func TestUnknownNumbersKeepTheirValue(t *testing.T) {
	got := [...]string{Op(77).String(), Status(77).Error(), EventType(77).String()}
	if want := [...]string{"operation 77", "status 77", "event 77"}; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
