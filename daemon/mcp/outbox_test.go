package mcp

import (
	"io"
	"testing"
)

func TestUnreadAnswersAreBoundedOverAllOfACallersStreams(t *testing.T) {
	c := &caller{}
	stalled, other := &outbox{caller: c}, &outbox{caller: c}
	long, finished := make([]byte, 2*smallBacklog), make(chan struct{})
	close(finished)
	stalled.countLocked(maxUnread)
	if !other.add(long) || other.add(long) {
		t.Fatal("only a stream that is behind is to be refused")
	}
	if err := other.writeTo(io.Discard, finished); err != nil || !other.add(long) {
		t.Fatal("a stream that has caught up was refused", err)
	}
	if stalled.discard(); !other.add(long) {
		t.Fatal("a stream that has ended still counts")
	}
}
