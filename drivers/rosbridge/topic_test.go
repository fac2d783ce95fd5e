package rosbridge

import (
	"context"
	"math"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"thingward/wot"
)

func TestAPublishWaitsForSubscribersToMatchOnlyOnce(t *testing.T) {
	withBridge(t, func(t *testing.T, b *bridge) {
		drive, start := b.sender(twist), time.Now()
		for range 3 {
			equal(t, "outcome", outcome(invoke(t, drive, `{"linear":{"x":0.5}}`)), "sent")
		}
		equal(t, "time", time.Since(start), matchTime)
		equal(t, "advertisements", len(b.got("advertise")), 1)
		equal(t, "publishes", len(b.got("publish")), 3)
	})
}

func TestAPublishThatCannotWaitIsNotSent(t *testing.T) {
	withBridge(t, func(t *testing.T, b *bridge) {
		equal(t, "outcome", outcome(command(t, b.sender(twist), `{}`)(within(t, matchTime/2), wot.Order{})), "not sent")
		time.Sleep(time.Minute)
		equal(t, "publishes", len(b.got("publish")), 0)
	})
}

// overdue is a context after a pause of the whole process: its timer has yet to fire.
type overdue struct{ context.Context }

func (overdue) Deadline() (time.Time, bool) { return time.Now().Add(-time.Second), true }

func TestGuarantee3NoPublishLeavesPastItsDeadline(t *testing.T) {
	withBridge(t, func(t *testing.T, b *bridge) {
		drive := command(t, b.sender(twist), `{}`)
		time.Sleep(matchTime)
		equal(t, "outcome", outcome(drive(overdue{t.Context()}, wot.Order{})), "not sent")
		equal(t, "outcome", outcome(drive(within(t, timeout), wot.Order{})), "sent")
		equal(t, "publishes", len(b.got("publish")), 1)
	})
}

func TestGuarantee7AStopWaitsForNoBackoffAndNoMatch(t *testing.T) {
	withBridge(t, func(t *testing.T, b *bridge) {
		b.setDown(true)
		stop := command(t, b.sender(twist), `{}`)
		time.Sleep(time.Minute)
		b.setDown(false)
		start, arrivals := time.Now(), make(chan time.Duration, 3)
		b.on("publish", func(*client, object) { arrivals <- time.Since(start) })
		equal(t, "too short for the repeat", outcome(stop(within(t, matchTime/2), wot.Order{Stop: true})), "unknown")
		equal(t, "outcome", outcome(stop(within(t, timeout), wot.Order{Stop: true})), "sent")
		equal(t, "arrivals", []time.Duration{<-arrivals, <-arrivals, <-arrivals}, []time.Duration{0, matchTime / 2, matchTime})
	})
}

func TestGuarantee3NoPublishOutlivesAnOutage(t *testing.T) {
	withBridge(t, func(t *testing.T, b *bridge) {
		drive := b.sender(twist)
		time.Sleep(matchTime)
		b.setDown(true)
		start := time.Now()
		equal(t, "outcome", outcome(invoke(t, drive, `{"linear":{"x":1}}`)), "not sent")
		equal(t, "wait", time.Since(start), time.Duration(0))
		if link := b.binding.Links()[0]; link.Up || !strings.Contains(link.Problem, "refused") {
			t.Errorf("the link is %+v", link)
		}

		b.setDown(false)
		time.Sleep(time.Minute)
		equal(t, "link", b.binding.Links()[0].Up, true)
		equal(t, "advertisements", len(b.got("advertise")), 2)
		equal(t, "publishes", len(b.got("publish")), 0)
		equal(t, "outcome", outcome(invoke(t, drive, `{}`)), "sent")
	})
}

func TestGuarantee4APublishThatTheBridgeMayLackIsUnknown(t *testing.T) {
	withBridge(t, func(t *testing.T, b *bridge) {
		b.on("publish", b.freeze)
		equal(t, "outcome", outcome(invoke(t, b.sender(twist), `{}`)), "unknown")
		time.Sleep(time.Minute)
		equal(t, "publishes", len(b.got("publish")), 1)
	})
}

func TestARefusedAdvertisementIsNamed(t *testing.T) {
	withBridge(t, func(t *testing.T, b *bridge) {
		b.on("advertise", func(c *client, _ object) { c.say(`{"op":"status","level":"error","msg":"no such type"}`) })
		reply, err := invoke(t, b.sender("our_msgs/msg/Typo"), `{}`)
		equal(t, "outcome", outcome(reply, err), "not sent")
		wantError(t, err, "no such type")
	})
}

type sink struct {
	up       bool
	messages []wot.Message
}

func (s *sink) Up() { s.up = true }

func (s *sink) Deliver(m wot.Message) {
	if s.up {
		s.messages = append(s.messages, m)
	}
}

// watch follows a topic for a minute, or until it is lost.
func (b *bridge) watch(f *wot.Form, react func(*client)) ([]wot.Message, error) {
	b.on("subscribe", func(c *client, _ object) { react(c) })
	var s sink
	err := b.hold(f, wot.OpObserve).(wot.Watcher).Watch(within(b.t, time.Minute), &s)
	return s.messages, err
}

func TestGuarantee5WhatMayBeLatchedIsMarkedAsReplayed(t *testing.T) {
	const ms = time.Millisecond
	for _, c := range []struct {
		pauses []time.Duration
		want   []bool
	}{
		{[]time.Duration{0, 10 * ms, 1000 * ms}, []bool{true, true, false}},
		{[]time.Duration{2500 * ms, ms}, []bool{true, false}},
		{[]time.Duration{10000 * ms}, []bool{false}},
	} {
		withBridge(t, func(t *testing.T, b *bridge) {
			messages, err := b.watch(form("std_msgs/Bool", wot.Affordance{}), func(bridge *client) {
				go func() {
					for _, pause := range c.pauses {
						time.Sleep(pause)
						bridge.say(`{"op": "publish", "topic": "/x", "msg": {"data": true}}`)
					}
				}()
			})
			var got []bool
			for _, m := range messages {
				got = append(got, m.Replayed)
			}
			equal(t, "replayed", got, c.want)
			equal(t, "a quiet topic stays up", err, context.DeadlineExceeded)
		})
	}
}

func TestWatchNoticesASilentBridge(t *testing.T) {
	withBridge(t, func(t *testing.T, b *bridge) {
		start := time.Now()
		_, err := b.watch(form(twist, wot.Affordance{}), func(c *client) { b.freeze(c, nil) })
		wantError(t, err, "stopped answering")
		equal(t, "time", time.Since(start), 2*silenceLimit)
	})
}

func TestReadingsHaveTheNativeShape(t *testing.T) {
	for _, c := range []struct {
		typeName, sent string
		want           any
	}{
		{"sensor_msgs/msg/LaserScan", `{"ranges":[1,null,-Infinity],"header":{"frame_id":"\"NaN"}}`,
			object{"ranges": []any{1.0, math.NaN(), math.NaN()}, "header": object{"frame_id": `"NaN`}}},
		{"std_msgs/msg/UInt8MultiArray", `{"data":"AQI="}`, object{"data": []byte{1, 2}}},
		{"std_msgs/ByteMultiArray", `{"data":[1,-1]}`, object{"data": []byte{1, 255}}},
		{"our_msgs/msg/Blob", `{"data":"AQI="}`, object{"data": "AQI="}},
	} {
		withBridge(t, func(t *testing.T, b *bridge) {
			messages, _ := b.watch(form(c.typeName, wot.Affordance{}), func(bridge *client) {
				whole := `{"msg":` + c.sent + `,"op":"publish"}`
				for i, piece := range []string{whole[:9], whole[9:]} {
					bridge.say(`{"op":"fragment","num":%d,"total":2.4,"data":%q}`, i, piece)
				}
			})
			got, err := messages[0].Decode()
			equal(t, c.typeName, []any{got, err}, []any{c.want, nil})
		})
	}
}

func TestABadFrameEndsTheWatch(t *testing.T) {
	piece := `{"op":"fragment","total":99,"num":%d,"data":"` + strings.Repeat("x", wot.MaxPayload/2+1) + `"}`
	for want, react := range map[string]func(*client){
		"bad JSON":         func(c *client) { c.say(`{"op"`) },
		"not an object":    func(c *client) { c.say(`[]`) },
		"out of order":     func(c *client) { c.say(`{"op":"fragment","num":1,"total":1e18,"data":""}`) },
		"more than 16 MiB": func(c *client) { c.say(piece, 0); c.say(piece, 1) },
	} {
		withBridge(t, func(t *testing.T, b *bridge) {
			_, err := b.watch(form(twist, wot.Affordance{}), react)
			wantError(t, err, want)
		})
	}
}

func TestTheLastReleaseClosesTheLink(t *testing.T) {
	withBridge(t, func(t *testing.T, b *bridge) {
		e, _ := b.binding.Bind(form(twist, wot.Affordance{}), wot.OpWrite)
		equal(t, "links after Bind", len(b.binding.Links()), 0)
		old, next := e.Hold(), e.Hold()
		synctest.Wait()
		old()
		equal(t, "outcome", outcome(invoke(t, e.(wot.Sender), `{}`)), "sent")
		equal(t, "advertisements", len(b.got("advertise")), 1)
		next()
		equal(t, "links", len(b.binding.Links()), 0)
		equal(t, "outcome", outcome(invoke(t, e.(wot.Sender), `{}`)), "not sent")
	})
}

func TestGuarantee6TheLastStopIsNotDroppedWithItsSocket(t *testing.T) {
	withBridge(t, func(t *testing.T, b *bridge) {
		// The bridge publishes from a queue, which it empties when the socket closes.
		var published atomic.Bool
		b.on("publish", func(c *client, _ object) {
			time.AfterFunc(drainTime/2, func() { published.Store(c.ws.Ping(within(t, time.Second)) == nil) })
		})
		equal(t, "outcome", outcome(invoke(t, b.sender(twist), `{}`)), "sent")
		equal(t, "closing", b.binding.Close(), nil)
		time.Sleep(time.Minute)
		equal(t, "published", published.Load(), true)
	})
}
