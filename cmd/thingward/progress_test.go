package main

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"thingward/daemon"
	"thingward/hil/rig"
	"thingward/safety/record"
)

func TestAQueryTellsHowFarItIsAndEndsWhenInterrupted(t *testing.T) {
	options := daemon.Options{State: t.TempDir()}
	log, _, err := record.Open(record.Options{Dir: options.State, SegmentSize: 1024})
	rig.Must(t, err)
	for range 100 {
		rig.Must(t, log.Append(&record.Entry{Kind: record.Refusal, Caller: "agent"}))
	}
	rig.Must(t, log.Close())
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	tell := new(app).progress.watchReading(ctx)
	reached := 0.0
	options.Progress = func(share float64) error {
		if reached = share; share >= 0.5 {
			interrupt()
		}
		return tell(share)
	}
	if _, err := options.Record().Verify(); !errors.Is(err, context.Canceled) || reached < 0.5 || reached > 0.7 {
		t.Errorf("it ended at %v with %v", reached, err)
	}
}

func TestProgressShowsAfterTwoSilentSecondsAndSpoilsNoLine(t *testing.T) {
	const erase = "\r\x1b[K"
	pass := func(seconds float64) {
		time.Sleep(time.Duration(seconds * float64(time.Second)))
		synctest.Wait()
	}
	for name, c := range map[string]struct {
		work func(*app)
		want string
	}{
		"quick": {func(*app) { pass(1.9) }, ""},
		"slow":  {func(*app) { pass(3.2) }, erase + "doctor: 2 s" + erase + "doctor: 3 s" + erase},
		"a share": {func(a *app) {
			_ = a.progress.watchReading(t.Context())(0.5)
			pass(3.2)
			_ = a.say("entry")
			pass(1)
		}, erase + "Reading the record: 50%" + erase + "entry\n"},
		"waiting for a person": {func(a *app) {
			answered := a.progress.during("")
			pass(9.1)
			answered()
			pass(2.5)
		}, erase + "doctor: 2 s" + erase},
		"at a prompt": {func(a *app) { _, _ = io.WriteString(a.err, "alice> "); pass(9) }, "alice> "},
	} {
		for _, onTerminal := range []bool{true, false} {
			synctest.Test(t, func(t *testing.T) {
				var screen strings.Builder
				a := &app{out: &screen, err: &screen, onTerminal: onTerminal}
				end := a.showProgress("doctor")
				c.work(a)
				if end(); onTerminal && screen.String() != c.want || !onTerminal && strings.Contains(screen.String(), erase) {
					t.Errorf("%s, on a terminal %v: got %q", name, onTerminal, &screen)
				}
			})
		}
	}
}

func TestNullDeviceIsNoTerminal(t *testing.T) {
	null, err := os.Open(os.DevNull)
	rig.Must(t, err)
	defer null.Close()
	if isTerminal(null) {
		t.Error("it is taken for one")
	}
}
