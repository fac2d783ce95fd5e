package safety_test

import (
	"fmt"
	"strings"
	"testing"

	. "thingward/safety"
	"thingward/safety/record"
	"thingward/wot"
)

func TestGuarantee7FloodOfStopsDoesNotStarveTheStop(t *testing.T) {
	inCell(t, roverLease, func(c *cell) {
		c.call(Confirmed, "a", "rover__drive", forward)
		c.got(driving)
		c.setMood("rover", distant)
		for range 80 {
			c.begin(c.Context(), request("idle", "thingward__stop", ""))
			c.sleep(0.1)
		}
		c.mentions(strings.Join(c.fresh(), " "), halted)
	})
}

func TestFloodOfStopsIsSentButDoesNotFillTheRecord(t *testing.T) {
	const flood = 3000
	for _, stop := range []Call{request("b", "thingward__stop", ""), request("b", "heater__off", "")} {
		inCell(t, roverLease, func(c *cell) {
			for range flood {
				c.check(Confirmed, c.kernel.Call(c.Context(), stop))
			}
			c.holdsThat(len(c.fresh()) >= flood, "a stop was not sent")
			count := c.kernel.Record().Last()
			c.holdsThat(count < flood/2, "the record has %d entries", count)

			c.call(Confirmed, "alice", "thingward__resume", "")
			c.call(Confirmed, "a", "heater__on", "")
			c.expect(Confirmed, stop)
			entries := c.entries("")
			c.holdsThat(entries[len(entries)-1].Seq >= count+8, "the stop that mattered is not recorded")
			c.crash(true)
			c.holdsThat(c.kernel.Status().Latch.Set == (stop.Target == "thingward__stop"), "the latch is wrong")
		})
	}
}

func TestLargeRefusalsUseUpTheirShareOfTheRecordSooner(t *testing.T) {
	inCell(t, "", func(c *cell) {
		large := request("idle", "pump__dose", `"`+strings.Repeat("x", 4000)+`"`)
		for range 1000 {
			c.check(CodeGrant, c.kernel.Call(c.Context(), large))
		}
		count := len(c.entries(record.Refusal))
		c.holdsThat(count > 0 && count < 150, "%d refusals are recorded", count)
	})
}

func TestADayOfStrangersTakesAnEntryAMinuteAndAllAreCounted(t *testing.T) {
	inCell(t, "", func(c *cell) {
		const minutes, eachMinute = 24 * 60, 20
		for i := range minutes * eachMinute {
			c.kernel.Refuse(request(fmt.Sprint("stranger", i), "pump__dose", ""), CodeGrant, "its token is refused")
			c.sleep(60 / eachMinute)
		}
		c.sleep(3600)
		written, counted := c.entries(record.Refusal), 0
		for _, e := range c.entries("") {
			counted += e.Skipped
		}
		c.holdsThat(len(written) >= minutes && len(written) <= minutes+51, "%d refusals are recorded", len(written))
		c.holdsThat(len(written)+counted == minutes*eachMinute, "%d more are counted", counted)
	})
}

func TestRunningActionsOfOneCallerAreBounded(t *testing.T) {
	inCell(t, "", func(c *cell) {
		for range 64 {
			c.call(Confirmed, "a", "rover__visit", "")
		}
		c.call(CodeRate, "a", "rover__visit", "")
		c.call(Confirmed, "b", "rover__visit", "")
		c.finish(wot.ActionCompleted)
		c.sleep(0)
		c.call(Confirmed, "a", "rover__visit", "")
	})
}

func TestLargeArgumentsUnderWayAreBoundedForEachCallerAndHoldBackNoStop(t *testing.T) {
	inCell(t, roverStop, func(c *cell) {
		large := func(caller, target, args string) Call {
			return request(caller, target, args+strings.Repeat(" ", wot.MaxArguments-len(args)))
		}
		c.setMood("pump", hanging)
		first, second := c.begin(c.Context(), large("a", "pump__dose", `{"ml":1}`)), c.begin(c.Context(), large("a", "pump__dose", `{"ml":2}`))
		c.fresh()
		c.expect(CodeRate, large("a", "rover__drive", forward))
		c.got()
		c.expect(Confirmed, large("b", "rover__drive", forward))
		c.call(Confirmed, "a", "rover__drive", `{"speed":0}`)
		c.got(driving, halted)
		c.check(Unknown, <-first)
		c.check(Unknown, <-second)
		c.expect(Confirmed, large("a", "rover__drive", forward))
		c.got(driving)

		first, second = c.begin(c.Context(), large("a", "pump__dose", `{"ml":3}`)), c.begin(c.Context(), large("a", "pump__dose", `{"ml":4}`))
		c.expect(Confirmed, large("a", "thingward__stop", "{}"))
		<-first
		<-second
		c.call(CodeStopped, "a", "rover__drive", forward)
	})
}
