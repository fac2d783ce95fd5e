package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"strings"
	"testing"

	"thingward/daemon"
	"thingward/hil/rig"
	"thingward/safety"
)

func TestApproveListsFollowsAndAnswersByID(t *testing.T) {
	site := newSite(t)
	site.Write("safety/ask.json", `{"person": "alice", "approve": {"rover__beep": "Beep?"}}`)
	d, results := serveInProcess(t, daemon.Options{Config: site.Path}), make(chan safety.Result, 1)
	ask := func() {
		go func() {
			results <- d.Kernel().Call(t.Context(), safety.Call{Caller: "agent", Target: "rover__beep", Args: []byte(`{"volume": 2.5}`)})
		}()
		rig.Eventually(t, "a question", func() bool { return d.Status().Approvals.Waiting["alice"] == 1 })
	}

	ask()
	expect(t, "approve", 0, "Some wait for alice")
	expect(t, "status", 0, "1 for alice")
	id := expect(t, "approve --as alice", 0, "Beep?", `agent calls rover__beep with {"volume":2.5}`)[:shortID]
	expect(t, "approve --as alice yes", 2)
	expect(t, "approve --as alice yes "+id[:2], 1, "none of your questions")
	expect(t, "approve --as agent yes "+id, 1, "not granted")
	expect(t, "approve --as alice no "+id, 0, "no to")
	if result := <-results; result.Code != safety.CodeDeclined {
		t.Errorf("got %+v", result)
	}
	site.Expect()

	ctx, interrupt := context.WithCancel(t.Context())
	in, keyboard := io.Pipe()
	screen, out := io.Pipe()
	code := make(chan int)
	go func() { code <- run(ctx, strings.Fields("approve --as alice follow"), in, out, io.Discard) }()
	ask()
	shown, err := bufio.NewReader(screen).ReadString('\n')
	site.Must(err)
	go func() { _, _ = io.Copy(io.Discard, screen) }()
	fmt.Fprintf(keyboard, "no\nYes %s\r\n", shown[:shortID])
	if result := <-results; result.Outcome != safety.Confirmed {
		t.Errorf("got %+v", result)
	}
	if interrupt(); <-code != 0 {
		t.Error("an interrupted follow failed")
	}
	site.Must(keyboard.Close())
	site.Must(out.Close())
	site.Expect(`POST /beep {"volume":2.5}`)
}
